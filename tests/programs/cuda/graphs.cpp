#include <cstdio>
#include <vector>

#include "scenes.h"

namespace {

// Large enough that a driver gives it pages of its own, and takes them away when it is freed.
constexpr size_t large_count = 16 << 20;

template <class Body>
CUgraph capture(CUstream stream, const Body& body) {
  CUgraph graph = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  body();
  check(cuStreamEndCapture(stream, &graph));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiate(&executable, graph, 0));
  return executable;
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  size_t count = 0;
  check(cuGraphGetNodes(graph, nullptr, &count));
  std::vector<CUgraphNode> nodes(count);
  check(cuGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

void faulty_node() {
  const CUdeviceptr buffer = new_buffer();
  CUstream stream = new_stream();
  CUgraph graph = capture(stream, [&] {
    check(cuMemsetD32Async(buffer, 0, element_count, stream));
    for (int value = 0; value < 5; ++value) check(LAUNCH(fill, stream, buffer, value, element_count));
    // @cuda-node
    check(LAUNCH(store, stream, buffer, far_away, 7));
    for (int value = 0; value < 5; ++value) check(LAUNCH(fill, stream, buffer, value, element_count));
  });
  CUgraphExec executable = instantiate(graph);
  check(cuGraphDestroy(graph));
  check(LAUNCH(fill, stream, buffer, 1, element_count));
  // @cuda-replay
  cuGraphLaunch(executable, stream);
  LAUNCH(fill, stream, buffer, 2, element_count);
  check(cuStreamSynchronize(stream));
}

// The address is given out again, so the replay does not fault: it writes to someone else's memory.
void stale_pointer() {
  const CUdeviceptr kept = new_buffer();
  const CUdeviceptr freed = new_buffer();
  CUstream stream = new_stream();
  CUgraphExec executable = instantiate(capture(stream, [&] {
    check(LAUNCH(fill, stream, kept, 1, element_count));
    // @cuda-stale
    check(LAUNCH(fill, stream, freed, 2, element_count));
  }));
  check(cuGraphLaunch(executable, stream));
  check(cuStreamSynchronize(stream));
  // @cuda-free
  check(cuMemFree(freed));
  const CUdeviceptr successor = new_buffer();
  check(cuGraphLaunch(executable, stream));
  print_first(successor);
}

void replay_after_free(bool is_used) {
  const CUdeviceptr kept = new_buffer();
  const CUdeviceptr freed = new_buffer(large_count);
  CUstream stream = new_stream();
  CUgraphExec executable = instantiate(capture(stream, [&] {
    check(LAUNCH(fill, stream, kept, 1, element_count));
    check(LAUNCH(add, stream, Sum{.term = 0, .to = kept, .from = is_used ? freed : kept, .unused = freed}));
  }));
  check(cuMemFree(freed));
  cuGraphLaunch(executable, stream);
  print_first(kept);
}

// Each change comes before the buffer that it replaces is freed.
void updates() {
  CUstream stream = new_stream();
  std::array buffers{new_buffer(), new_buffer(), new_buffer(), new_buffer()};
  const auto filling = [&](CUdeviceptr buffer, int value) {
    return capture(stream, [&] {
      check(LAUNCH(linger, stream, 0L));
      check(LAUNCH(fill, stream, buffer, value, element_count));
    });
  };
  CUgraph graph = filling(buffers[0], 1);
  CUgraphExec executable = instantiate(graph);
  const std::vector<CUgraphNode> nodes = nodes_of(graph);
  std::printf("%zu nodes\n", nodes.size());
  const auto replay_without = [&](size_t index) {
    check(cuMemFree(buffers.at(index)));
    check(cuGraphLaunch(executable, stream));
    print_first(buffers.at(index + 1));
  };

  CUDA_KERNEL_NODE_PARAMS kernel{};
  check(cuGraphKernelNodeGetParams(nodes.at(1), &kernel));
  int value = 2;
  int count = element_count;
  Parameters parameters(buffers[1], value, count);
  kernel.kernelParams = parameters.pointers.data();
  check(cuGraphExecKernelNodeSetParams(executable, nodes.at(1), &kernel));
  replay_without(0);

  check(cuGraphNodeSetEnabled(executable, nodes.at(1), 0));
  check(cuMemsetD32Async(buffers[2], 3, element_count, stream));
  replay_without(1);

  executable = instantiate(filling(buffers[2], 0));
  CUgraphExecUpdateResultInfo outcome{};
  check(cuGraphExecUpdate(executable, filling(buffers[3], 4), &outcome));
  replay_without(2);
}

// The first launch of all comes during a capture, when the driver forbids much.
void beside_capture() {
  const CUdeviceptr buffer = new_buffer();
  CUstream captured = new_stream();
  CUstream other = new_stream();
  CUgraph graph = capture(captured, [&] {
    check(LAUNCH(fill, other, buffer, 5, element_count));
    check(LAUNCH(linger, other, 100 * millisecond));
    check(LAUNCH(add, captured, Sum{.term = 0, .to = buffer, .from = buffer}));
  });
  check(cuStreamSynchronize(other));
  check(cuGraphLaunch(instantiate(graph), captured));
  print_first(buffer);
}

}  // namespace

Scenes graph_scenes() {
  return {{"graph", faulty_node},
          {"graph-stale", stale_pointer},
          {"graph-stale-in-struct", [] { replay_after_free(true); }},
          {"graph-stale-unused", [] { replay_after_free(false); }},
          {"graph-updates", updates},
          {"beside-capture", beside_capture}};
}
