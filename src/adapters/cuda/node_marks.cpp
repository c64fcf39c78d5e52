#include "cuda/node_marks.h"

#include <algorithm>
#include <unordered_map>

namespace kautopsy::cuda {
namespace {

// No node can be taken out of a graph that allocates or frees.
bool can_be_restored(CUgraph graph) {
  return std::ranges::none_of(handles_in(graph), [](CUgraphNode node) {
    const CUgraphNodeType type = type_of(node);
    CUgraph child = nullptr;
    if (type == CU_GRAPH_NODE_TYPE_GRAPH)
      return driver().cuGraphChildGraphNodeGetGraph(node, &child) != CUDA_SUCCESS || !can_be_restored(child);
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  });
}

std::vector<CUgraphNode> dependencies_of(CUgraphNode node) {
  size_t count = 0;
  if (driver().cuGraphNodeGetDependencies(node, nullptr, nullptr, &count) != CUDA_SUCCESS || count == 0)
    return {};
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (driver().cuGraphNodeGetDependencies(node, nodes.data(), edges.data(), &count) != CUDA_SUCCESS)
    return {};
  // Two nodes can have edges of several sorts between them.
  std::vector<CUgraphNode> distinct;
  for (CUgraphNode one : nodes) {
    if (std::ranges::count(distinct, one) == 0) distinct.push_back(one);
  }
  return distinct;
}

}  // namespace

NodeMarks::NodeMarks(CUgraph graph, NodeList& nodes) : graph_(graph), context_(current_context()) {
  if (!context_ || !can_be_restored(graph)) return;
  NodeList marked = nodes;
  try {
    if (add_all(marked)) {
      nodes = std::move(marked);
      return;
    }
  } catch (...) {
    remove();
    throw;
  }
  remove();
}

bool NodeMarks::add_all(NodeList& nodes) {
  struct Step {
    std::shared_ptr<const Mark> mark;
    CUgraphNode clearing = nullptr;
  };
  std::unordered_map<CUgraphNode, Step> steps;
  for (Node& node : nodes) {
    Step& step = steps[node.outermost];
    if (!step.mark) {
      step.mark = std::make_shared<Mark>(context_);
      step.clearing = add_write(*step.mark, 0, {node.outermost});
      if (step.clearing == nullptr) return false;
    }
    node.mark = step.mark;
  }
  // In the graph's own order, by which an update pairs the nodes.
  for (CUgraphNode node : handles_in(graph_)) {
    const auto step = steps.find(node);
    if (step == steps.end()) continue;
    std::vector<CUgraphNode> after = dependencies_of(node);
    for (CUgraphNode& earlier : after) {
      if (const auto marked = steps.find(earlier); marked != steps.end()) earlier = marked->second.clearing;
    }
    CUgraphNode setting = add_write(*step->second.mark, 1, after);
    if (setting == nullptr ||
        driver().cuGraphAddDependencies(graph_, &setting, &node, nullptr, 1) != CUDA_SUCCESS)
      return false;
  }
  return true;
}

CUgraphNode NodeMarks::add_write(const Mark& mark, uint32_t value, const std::vector<CUgraphNode>& after) {
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = mark.address();
  write.writeValue.value = value;
  const CUDA_BATCH_MEM_OP_NODE_PARAMS parameters{.ctx = context_->handle, .count = 1, .paramArray = &write};
  CUgraphNode& added = added_.emplace_back();
  if (mark.address() != 0 && driver().cuGraphAddBatchMemOpNode(&added, graph_, after.data(), after.size(),
                                                               &parameters) == CUDA_SUCCESS)
    return added;
  added_.pop_back();
  return nullptr;
}

void NodeMarks::remove() noexcept {
  for (CUgraphNode node : added_) driver().cuGraphDestroyNode(node);
  added_.clear();
}

}  // namespace kautopsy::cuda
