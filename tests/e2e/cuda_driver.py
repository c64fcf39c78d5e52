"""The CUDA driver that tests run on: the stand-in, or the machine's own where it has a GPU."""

import pytest
from hardware import HAS_GPU
from harness import ROOT, need

PROGRAMS = ROOT / "tests/programs/cuda"


class Cuda:
    def __init__(self, tool):
        self.tool = tool
        folder = tool.build / "tests/programs/cuda"
        self.scenes = folder / "cuda_scenes"
        need(self.scenes.exists(), "a build with NVIDIA's cuda.h")
        if not HAS_GPU:
            tool.env["LD_LIBRARY_PATH"] = str(folder / "stand_in")

    def run(self, *command, flags="", **options):
        return self.tool.run(*command, flags=f"--cuda {flags}", **options)

    def scene(self, name, **options):
        return self.run(self.scenes, name, **options)


@pytest.fixture
def cuda(tool):
    return Cuda(tool)
