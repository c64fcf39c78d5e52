// The nodes of a graph that do work on the device, as tasks that wait to be accused.
#pragma once

#include <memory>
#include <vector>

#include "cuda/allocations.h"
#include "cuda/contexts.h"

namespace kautopsy::cuda {

struct NodeWork {
  probe::LiveTask task;  // without a place in any stream
  Regions regions;       // that its pointers led into when they were set
};

struct Node {
  CUgraphNode handle = nullptr;     // by which the program changes it; null if that is not known
  CUgraphNode outermost = nullptr;  // itself, or the child graph that it is in
  std::shared_ptr<const NodeWork> work;
  std::shared_ptr<const Mark> mark;  // not 0 while it runs; see node_marks.h
  bool is_enabled = true;
};
using NodeList = std::vector<Node>;

// The last is null for a node that does no work on the device.
std::shared_ptr<NodeWork> work_of(const CUDA_KERNEL_NODE_PARAMS_v1& kernel);
std::shared_ptr<NodeWork> work_of(const CUDA_KERNEL_NODE_PARAMS_v2& kernel);
std::shared_ptr<NodeWork> work_of(const CUDA_MEMCPY3D& copy);
std::shared_ptr<NodeWork> work_of(const CUDA_MEMSET_NODE_PARAMS& fill);
std::shared_ptr<NodeWork> work_of(const CUgraphNodeParams& any);

std::vector<CUgraphNode> handles_in(CUgraph graph);
CUgraphNodeType type_of(CUgraphNode node);
// With those of its child graphs.
NodeList read_nodes(CUgraph graph);

// Remembers the line of the node that the stream has just captured, and what its pointers mean now.
void note_captured_node(CUstream stream);

// Empty if the marks do not tell.
std::vector<probe::TaskRef> running_nodes(const NodeList& nodes, const probe::LiveTask& replay);

// A word inside a struct may be padding that only looks like a pointer, so it counts once the replay has
// faulted.
enum class Certainty : uint8_t { replayed, faulted };
void report_stale_pointers(const NodeList& nodes, const probe::LiveTask& replay, Certainty certainty);

}  // namespace kautopsy::cuda
