"""Calls the operators of PyTorch's own test database on its own samples: operator_sweep.py EVERY DTYPE...

Each sample has a line of its own, so that each is audited.
"""

import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

SAMPLES = 12
# They only allocate, or take minutes, or need a compiler.
LEFT_OUT = ("empty", "jiterator", "resize")


def run(operator, sample, name, backward):
    space = {"operator": operator, "sample": sample}
    exec(compile("result = operator(sample.input, *sample.args, **sample.kwargs)", name, "exec"), space)
    results = [
        one for one in tree_leaves(space["result"]) if isinstance(one, torch.Tensor) and one.requires_grad
    ]
    if backward and results:
        torch.autograd.backward(results, [torch.randn_like(one) for one in results])


warnings.simplefilter("ignore")
calls = 0
for operator, name in itertools.product(op_db[:: int(sys.argv[1])], sys.argv[2:]):
    dtype = getattr(torch, name)
    if dtype not in operator.supported_dtypes("cpu") or any(part in operator.name for part in LEFT_OUT):
        continue
    backward = operator.supports_autograd and dtype in operator.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    samples = list(operator.sample_inputs("cpu", dtype, requires_grad=backward))
    for number, sample in list(enumerate(samples))[:: len(samples) // SAMPLES + 1]:
        try:
            run(operator, sample, f"{operator.full_name}-{name}-{number}", backward)
            calls += 1
        except (RuntimeError, NotImplementedError):
            pass
print(calls, "calls")
