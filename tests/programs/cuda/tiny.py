"""Launches through tinygrad, which finds the driver itself and packs its kernels' arguments."""

from tinygrad import Device, Tensor

values = Tensor([1.0, 2.0, 3.0, 4.0])
(values * 2 + 1).realize()
Device.default.synchronize()
print(Device.DEFAULT)
