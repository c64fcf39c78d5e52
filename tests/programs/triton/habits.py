"""What scripts for a GPU do around their kernels. It prints "done" if all of that works."""

import copy
import io
import pickle
import sys
import threading

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, out, factor, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), tl.load(x + tl.arange(0, BLOCK)) * factor)


def scaled(x, factor):
    assert x.is_cuda and x.device == triton.runtime.driver.active.get_active_torch_device()
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    with torch.cuda.device(x.device):
        scale[(1,)](x.contiguous(), out, factor, x.numel())
    return out


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return scaled(x, 3.0)

    @staticmethod
    def backward(context, gradient):
        return scaled(gradient, 3.0)


def raises(words, action):
    try:
        action()
    except RuntimeError as error:
        return words in str(error)
    return False


assert (
    torch.cuda.is_available()
    and torch.cuda.device_count() == 1
    and torch.cuda.get_device_capability() >= (8, 0)
)
assert torch.cuda.get_device_properties(0).multi_processor_count > 0

host = torch.arange(4.0)
x = host.cuda()
x += 1
back = x.cpu()
back += 1
assert (host.tolist(), x.tolist(), back.tolist()) == ([0, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5])
assert x.cuda() is x and x.to("cuda:0") is x and host.cpu() is host and "cuda:0" in repr(x)
on_device = [x[1:], x * 2, x.new_zeros(2), host.to(x), host.to(0, torch.half), copy.deepcopy(x), x.double()]
on_device += [
    torch.tensor([1], device="cuda"),
    torch.eye(2, device=0),
    torch.tril_indices(2, 2, device="cuda"),
]
assert all(tensor.device.type == "cuda" and tensor.get_device() == 0 for tensor in on_device)
assert all(
    tensor.is_cpu
    for tensor in [host, back, x.to("cpu"), x.to(host), host.clone().copy_(x), host.pin_memory()]
)
assert host.type_as(x).is_cuda and x.new([1]).is_cuda and torch.zeros_like(x).is_cuda
assert torch.as_tensor(x, device="cuda") is x and torch.as_tensor(x, device="cpu").is_cpu
assert torch.zeros_like(x, device="cpu").is_cpu and x.new_tensor([1], device="cpu").is_cpu
assert torch.nn.LSTM(4, 2).cuda()(x[None])[0].is_cuda
if torch.__version__ >= "2.8":
    assert torch.mm(x[None].half(), x[:, None].half(), out_dtype=torch.float32).tolist() == [[30]]
staged = torch.empty(4, pin_memory=True)
staged.numpy()[:] = 2
assert scaled(staged.cuda(), 2.0).tolist() == [4] * 4
assert torch.empty(1, pin_memory=True).is_pinned() and not host.is_pinned()

file = io.BytesIO()
torch.save(x, file)
file.seek(0)
loaded = torch.load(file, weights_only=True)
assert loaded.is_cuda and loaded.equal(x) and pickle.loads(pickle.dumps(x)).equal(x)
assert x.new_zeros(1, device="cpu").is_cpu and pickle.loads(pickle.dumps(host)).is_cpu

drawn = [torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in range(2)]
assert drawn[0].equal(drawn[1]) and isinstance(torch.default_generator, torch.Generator)

leaf = torch.ones(4, requires_grad=True)
Triple.apply(leaf.cuda()).sum().backward()
assert leaf.grad.is_cpu and leaf.grad.tolist() == [3] * 4

model = torch.nn.Linear(4, 4).cuda()
optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(init_scale=2)
before = model.weight.clone()
with torch.autocast("cuda"):
    result = torch.utils.checkpoint.checkpoint(
        lambda y: Triple.apply(model(y).sigmoid()), x, use_reentrant=False
    )
scaler.scale(result.float().sum()).backward()
scaler.step(optimizer)
assert result.dtype == torch.float16 and model.weight.grad.is_cuda and not model.weight.equal(before)
assert model(x).dtype == torch.float32

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
with torch.cuda.stream(torch.cuda.Stream()):
    start.record()
    assert torch.compile(scaled)(x, 2.0).equal(x * 2)
    end.record()
torch.cuda.synchronize()
assert start.elapsed_time(end) > 0 and triton.testing.do_bench(lambda: scaled(x, 1.0), warmup=1, rep=1) > 0

results = []
thread = threading.Thread(target=lambda: results.append(scaled(torch.ones(2, device="cuda"), 5.0)))
thread.start()
thread.join()
assert results[0].tolist() == [5, 5]

compiled = scale.warmup(x, x, 2.0, 4, grid=(1,))
compiled._init_handles()
compiled[(1, 1, 1)](x, x, 2.0, 4)
assert x.tolist() == [2, 4, 6, 8] and compiled.n_regs > 0


class Strided:
    """Triton takes anything with these two."""

    dtype = torch.float32

    def data_ptr(self):
        return x.data_ptr() + 8


scale[(1,)](Strided(), Strided(), 0.5, 2)
assert x.tolist() == [2, 4, 3, 4]

library = torch.library.Library("habits", "DEF")
library.define("compiled(Tensor x) -> Tensor")
assert raises("cannot be simulated", lambda: torch.ops.habits.compiled(x))
assert raises("cannot be simulated", torch.cuda.CUDAGraph)
assert raises("one GPU", lambda: torch.ones(1, device="cuda:1"))
assert raises("CUDA refuses", lambda: scale[(1, 70000)](x, x, 1.0, 4))
sys.stdout.write("done\n")
