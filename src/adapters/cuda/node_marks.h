#pragma once

#include <vector>

#include "cuda/graph_nodes.h"

namespace kautopsy::cuda {

// Under --sync, puts a node that sets a mark before each node, and one that clears it after.
// The program's graph has them only while this lives, which is for the call that instantiates it.
class NodeMarks {
 public:
  // Gives the nodes their marks, unless the driver refuses.
  NodeMarks(CUgraph graph, NodeList& nodes);
  NodeMarks(const NodeMarks&) = delete;
  NodeMarks& operator=(const NodeMarks&) = delete;
  ~NodeMarks() { remove(); }

  bool are_in_graph() const { return !added_.empty(); }

 private:
  bool add_all(NodeList& nodes);
  CUgraphNode add_write(const Mark& mark, uint32_t value, const std::vector<CUgraphNode>& after);
  void remove() noexcept;

  CUgraph graph_;
  ContextRef context_;
  std::vector<CUgraphNode> added_;
};

}  // namespace kautopsy::cuda
