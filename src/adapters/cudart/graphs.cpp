#include "cudart/graphs.h"

namespace kautopsy::cudart {
namespace {

cudaGraphNodeType type_of(const Command& command) {
  if (const auto* transfer = std::get_if<TransferCommand>(&command))
    return transfer->pattern.empty() ? cudaGraphNodeTypeMemcpy : cudaGraphNodeTypeMemset;
  if (std::holds_alternative<LaunchCommand>(command)) return cudaGraphNodeTypeKernel;
  return std::holds_alternative<HostCommand>(command) ? cudaGraphNodeTypeHost : cudaGraphNodeTypeEmpty;
}

template <class Make>
cudaError_t add(const char* name, cudaGraphNode_t* node, cudaGraph_t graph,
                const cudaGraphNode_t* dependencies, size_t count, const Make& make) {
  return call(name, [&] { given(node) = add_node(graph, {dependencies, count}, make()); });
}

template <class Parameters>
cudaError_t change(const char* name, cudaGraphNode_t node, const Parameters* parameters) {
  return call(name, [&] { nodes().at(node).command = command_for(parameters); });
}

void list(std::span<const cudaGraphNode_t> all, cudaGraphNode_t* target, size_t& count) {
  if (target != nullptr) std::fill_n(target, count, nullptr);
  count = target != nullptr ? std::min(count, all.size()) : all.size();
  if (target != nullptr) std::copy_n(all.begin(), count, target);
}

}  // namespace

Handles<Graph, cudaGraph_t>& graphs() {
  static auto* const all = new Handles<Graph, cudaGraph_t>;
  return *all;
}

Handles<Node, cudaGraphNode_t>& nodes() {
  static auto* const all = new Handles<Node, cudaGraphNode_t>;
  return *all;
}

cudaGraphNode_t add_node(cudaGraph_t graph, std::span<const cudaGraphNode_t> dependencies, Command command) {
  for (cudaGraphNode_t dependency : dependencies) nodes().at(dependency);
  const cudaGraphNodeType type = type_of(command);
  return graphs().at(graph).nodes.emplace_back(
      nodes().add({type, std::move(command), {dependencies.begin(), dependencies.end()}, recorded_stack()}));
}

cudaGraphNode_t add_copy(cudaGraph_t graph, std::span<const cudaGraphNode_t> dependencies,
                         cudaGraph_t original) {
  std::map<cudaGraphNode_t, cudaGraphNode_t> copies;
  std::vector<cudaGraphNode_t> all(dependencies.begin(), dependencies.end());
  for (cudaGraphNode_t node : std::vector(graphs().at(original).nodes))
    all.push_back(copies[node] = graphs().at(graph).nodes.emplace_back(nodes().add(nodes().at(node))));
  for (const auto& [node, copy] : copies) {
    std::vector<cudaGraphNode_t>& own = nodes().at(copy).dependencies;
    for (cudaGraphNode_t& dependency : own) dependency = copies.at(dependency);
    if (own.empty()) own.assign(dependencies.begin(), dependencies.end());
  }
  return add_node(graph, all, {});
}

Command command_for(const cudaKernelNodeParams* launch) {
  require(given(launch).extra == nullptr, cudaErrorNotSupported);
  return launch_command(launch->func, launch->gridDim, launch->blockDim, launch->kernelParams,
                        launch->sharedMemBytes, false);
}

Command command_for(const cudaMemsetParams* fill) {
  return fill_command(rows_at(given(fill).dst, fill->pitch),
                      {fill->width * fill->elementSize, fill->height, 1}, fill->value, fill->elementSize);
}

Command command_for(const cudaHostNodeParams* host) {
  return HostCommand{[own = given(host)] { own.fn(own.userData); }};
}

extern "C" {

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  return call(__func__, [&] { given(graph) = graphs().add({}); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call(__func__, [&] {
    for (cudaGraphNode_t node : graphs().at(graph).nodes) nodes().remove(node);
    graphs().remove(graph);
  });
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t original) {
  return call(__func__, [&] {
    given(clone) = graphs().add({});
    nodes().remove(add_copy(*clone, {}, original));
    graphs().at(*clone).nodes.pop_back();
  });
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                   size_t count, const cudaKernelNodeParams* launch) {
  return add(__func__, node, graph, after, count, [&] { return command_for(launch); });
}

cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                   size_t count, const cudaMemcpy3DParms* copy) {
  return add(__func__, node, graph, after, count, [&] { return copy_command(given(copy)); });
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                     size_t count, void* to, const void* from, size_t size, cudaMemcpyKind) {
  return add(__func__, node, graph, after, count,
             [&] { return copy_command(rows_at(to), rows_at(from), {size, 1, 1}); });
}

cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                   size_t count, const cudaMemsetParams* fill) {
  return add(__func__, node, graph, after, count, [&] { return command_for(fill); });
}

cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                 size_t count, const cudaHostNodeParams* host) {
  return add(__func__, node, graph, after, count, [&] { return command_for(host); });
}

cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                  size_t count) {
  return add(__func__, node, graph, after, count, [] { return Command(); });
}

cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                       size_t count, cudaGraph_t child) {
  return call(__func__, [&] { given(node) = add_copy(graph, {after, count}, child); });
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                     const cudaGraphEdgeData*, size_t count) {
  return call(__func__, [&] {
    for (size_t index = 0; index < count; ++index) nodes().at(to[index]).dependencies.push_back(from[index]);
  });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* launch) {
  return change(__func__, node, launch);
}
cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* fill) {
  return change(__func__, node, fill);
}
cudaError_t cudaGraphHostNodeSetParams(cudaGraphNode_t node, const cudaHostNodeParams* host) {
  return change(__func__, node, host);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* all, size_t* count) {
  return call(__func__, [&] { list(graphs().at(graph).nodes, all, given(count)); });
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* roots, size_t* count) {
  return call(__func__, [&] {
    std::vector<cudaGraphNode_t> all = graphs().at(graph).nodes;
    std::erase_if(all, [](cudaGraphNode_t node) { return !nodes().at(node).dependencies.empty(); });
    list(all, roots, given(count));
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return call(__func__, [&] { given(type) = nodes().at(node).type; });
}
}

}  // namespace kautopsy::cudart
