// Graphs, and the capture of streams into them.
#pragma once

#include "cudart/device.h"

namespace kautopsy::cudart {

struct Node {
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  Command command;
  std::vector<cudaGraphNode_t> dependencies;
  probe::Ref<Stack> stack;
};

struct Graph {
  std::vector<cudaGraphNode_t> nodes;
};

struct Capture {
  cudaGraph_t graph = nullptr;
  uint64_t id = 0;
  std::vector<cudaStream_t> streams;  // the first has begun it
};

Handles<Graph, cudaGraph_t>& graphs();
Handles<Node, cudaGraphNode_t>& nodes();

cudaGraphNode_t add_node(cudaGraph_t graph, std::span<const cudaGraphNode_t> dependencies, Command command);
// Copies its nodes into `graph`, after the dependencies. Returns an empty node that follows them all.
cudaGraphNode_t add_copy(cudaGraph_t graph, std::span<const cudaGraphNode_t> dependencies,
                         cudaGraph_t original);

Command command_for(const cudaKernelNodeParams* launch);
Command command_for(const cudaMemsetParams* fill);
Command command_for(const cudaHostNodeParams* host);

void capture(Stream& stream, Command command);
// The stream waits for an event that was recorded in a capture.
void join_capture(Stream& stream, const Position& event);

}  // namespace kautopsy::cudart
