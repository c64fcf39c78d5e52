"""Python's collector would walk the objects of `import torch` again and again, for a third of a short test.

The tests' interpreters load this at their start. What a program makes later is collected as usual.
"""

import gc
import sys


def freeze_torch(phase, _):
    if phase != "start" or "torch" not in sys.modules:
        return
    if getattr(sys.modules["torch"].__spec__, "_initializing", False):
        gc.freeze()
    else:
        gc.callbacks.remove(freeze_torch)


gc.callbacks.append(freeze_torch)
