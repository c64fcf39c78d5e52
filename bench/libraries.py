"""Libraries as workloads: `libraries.py pyopencl|opencv|openmm REPETITIONS`, or `scatter MEBIBYTES`.

Each checks its result.
"""

import os
import sys

import numpy as np


def sort_with_pyopencl(repetitions: int) -> bool:
    """A radix sort: scans in local memory, and stores to addresses that depend on the data."""
    import pyopencl
    import pyopencl.algorithm
    import pyopencl.array

    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    keys = np.random.default_rng(1).integers(0, 256, 30_000, dtype=np.int32)
    on_device = pyopencl.array.to_device(queue, keys)
    sort = pyopencl.algorithm.RadixSort(queue.context, "int *keys", "keys[i]", ["keys"])
    for _ in range(repetitions):
        (result,), _event = sort(on_device, key_bits=8)
        queue.finish()
    return np.array_equal(result.get(), np.sort(keys))


def filter_with_opencv(repetitions: int) -> bool:
    """Image filters: stencils with borders, and a warp."""
    os.environ["OPENCV_OPENCL_DEVICE"] = ":CPU:0"
    import cv2

    def filtered(image: object) -> object:
        turn = cv2.getRotationMatrix2D((128, 128), 30, 1)
        return cv2.warpAffine(cv2.medianBlur(cv2.blur(image, (5, 5)), 3), turn, (256, 256))

    image = np.random.default_rng(1).random((256, 256), dtype=np.float32)
    on_device = cv2.UMat(image)
    for _ in range(repetitions):
        result = cv2.UMat.get(filtered(on_device))
    return bool(cv2.ocl.useOpenCL() and np.mean(np.abs(result - filtered(image))) < 0.01)


def simulate_with_openmm(steps: int) -> bool:
    """Molecular dynamics of water with PME: some forty kernels, several of them very large."""
    import openmm
    import openmm.app

    field = openmm.app.ForceField("tip3p.xml")
    water = openmm.app.Modeller(openmm.app.Topology(), [])
    water.addSolvent(field, boxSize=openmm.Vec3(2, 2, 2))
    system = field.createSystem(water.topology, nonbondedMethod=openmm.app.PME, nonbondedCutoff=0.9)

    def energy_on(platform: str, steps: int) -> float:
        integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.001)
        context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))
        context.setPositions(water.positions)
        energy = context.getState(getEnergy=True).getPotentialEnergy()
        integrator.step(steps)
        context.getState(getPositions=True)
        return float(energy / energy.unit)

    return abs(energy_on("OpenCL", steps) / energy_on("Reference", 0) - 1) < 0.01


def scatter(mebibytes: int) -> bool:
    """Updates two buffers in place, one of them at addresses from the other."""
    import pyopencl
    import pyopencl.array

    source = """kernel void scatter(global int* places, global int* counts) {
      counts[places[get_global_id(0)]] += 1;
      places[get_global_id(0)] = 0;
    }"""
    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    places = pyopencl.array.arange(queue, mebibytes * 2**18, dtype=np.int32)
    counts = pyopencl.array.zeros_like(places)
    pyopencl.Program(queue.context, source).build().scatter(
        queue, places.shape, None, places.data, counts.data
    )
    return bool(pyopencl.array.sum(counts).get() == counts.size)


if __name__ == "__main__":
    workloads = {"pyopencl": sort_with_pyopencl, "opencv": filter_with_opencv, "openmm": simulate_with_openmm}
    workload = (workloads | {"scatter": scatter})[sys.argv[1]]
    sys.exit(0 if workload(int(sys.argv[2])) else 1)
