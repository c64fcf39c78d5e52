"""The program behind `kautopsy doctor --python`."""

import sys

try:
    import torch
except ImportError as error:
    sys.exit(f"{sys.executable} cannot import torch: {error}")

print(f"torch {torch.__version__}, Python {sys.version.split()[0]}")
torch.full((1,), -1.0, device="cpu").sqrt()
