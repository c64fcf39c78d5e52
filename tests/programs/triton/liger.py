"""Compares liger-kernel's norms, activations and cross entropy with torch's, forward and backward."""

import torch
from liger_kernel import ops
from torch.nn import functional


def rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def cross_entropy(logits):
    labels = torch.tensor([3, -100, 0, 69, 7, 7], device=logits.device)
    if logits.dtype == torch.float64:
        return functional.cross_entropy(logits, labels, label_smoothing=0.1)
    # It writes its gradient over its input.
    return ops.LigerCrossEntropyFunction.apply(logits.clone(), labels, None, -100, 0.0, 0.1)[0]


ROWS = (6, 70)
CASES = {
    "rms_norm": (
        [ROWS, (70,)],
        lambda x, w: ops.LigerRMSNormFunction.apply(x, w, 1e-6, 0.0, "llama", False),
        rms_norm,
    ),
    "layer_norm": (
        [ROWS, (70,), (70,)],
        lambda x, w, b: ops.LigerLayerNormFunction.apply(x, w, b, 1e-6),
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b, 1e-6),
    ),
    "group_norm": (
        [(2, 6, 20), (6,), (6,)],
        lambda x, w, b: ops.LigerGroupNormFunction.apply(x, w, b, 6, 3, 1e-6),
        lambda x, w, b: functional.group_norm(x, 3, w, b, 1e-6),
    ),
    "swiglu": (
        [ROWS, ROWS],
        lambda a, b: ops.LigerSiLUMulFunction.apply(a.clone(), b.clone()),
        lambda a, b: functional.silu(a) * b,
    ),
    "geglu": (
        [ROWS, ROWS],
        lambda a, b: ops.LigerGELUMulFunction.apply(a.clone(), b.clone()),
        lambda a, b: functional.gelu(a, approximate="tanh") * b,
    ),
    "softmax": ([ROWS], ops.LigerSoftmaxFunction.apply, lambda x: x.softmax(-1)),
    "cross_entropy": ([ROWS], cross_entropy, cross_entropy),
}

torch.manual_seed(0)
for name, (shapes, kernel, reference) in CASES.items():
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        inputs = [torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True) for shape in shapes]
        wide = [tensor.detach().double().requires_grad_() for tensor in inputs]
        got, want = kernel(*inputs), reference(*wide)
        gradient = torch.randn_like(got)
        pairs = [(got.detach().clone(), want.detach())]
        wanted = torch.autograd.grad(want, wide, gradient.double())
        pairs += zip(torch.autograd.grad(got, inputs, gradient), wanted, strict=True)
        for mine, exact in pairs:
            error = (mine.double() - exact).abs().max() / exact.abs().max() / torch.finfo(dtype).eps
            # Some of these kernels add up in their inputs' own type.
            assert error < 8, (name, dtype, error)
    print(name)
