"""Python runs this at start-up, since `kautopsy run` puts its folder first in PYTHONPATH.

It waits for torch to be imported, and then hands over to the `sitecustomize` that it has displaced.
"""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))
FRAMEWORKS = ("torch", "jax", "onnxruntime")


class TorchWatcher:
    """A finder that finds nothing until a framework is asked for."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        # A watched block may have installed the hooks already.
        if name not in FRAMEWORKS or "_kautopsy_torch.hooks" in sys.modules:
            return None
        sys.meta_path.remove(self)  # type: ignore[arg-type]
        sys.path.insert(0, FOLDER)
        try:
            from _kautopsy_torch import hooks, other_frameworks
        finally:
            sys.path.remove(FOLDER)
        finder = hooks.attachment().await_torch()
        other_frameworks.watch(finder)
        return finder.find_spec(name)


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    if os.environ.get("KAUTOPSY_OUTPUT"):
        sys.meta_path.insert(0, TorchWatcher())  # type: ignore[arg-type]
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        # The import that is under way expects to find a module there.
        sys.modules.setdefault("sitecustomize", this)


main()
