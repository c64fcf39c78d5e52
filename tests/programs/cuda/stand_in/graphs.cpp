#include <algorithm>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "device.h"

using namespace stand_in;

struct CUgraphNode_st {
  CUgraph graph = nullptr;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::vector<CUgraphNode> dependencies;
  Work work;
  CUDA_KERNEL_NODE_PARAMS kernel{};
  std::string packed;
  std::vector<void*> parameters;
  CUDA_MEMSET_NODE_PARAMS fill{};
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
};

struct CUgraphExec_st {
  struct Step {
    CUgraphNode node;
    CUgraphNodeType type;
    Work work;
    bool is_enabled = true;
  };

  std::vector<Step> steps;
};

namespace {

CUgraphNode add_node(CUgraph graph, CUgraphNodeType type, std::span<const CUgraphNode> after, Work work) {
  return graph->nodes.emplace_back(
      new CUgraphNode_st{graph, type, {after.begin(), after.end()}, std::move(work)});
}

CUgraphNode capture_node(CUstream stream, CUgraphNodeType type, Work work) {
  stream = resolve(stream);
  const std::span after(&stream->last_captured, stream->last_captured != nullptr ? 1 : 0);
  return stream->last_captured = add_node(stream->capture, type, after, std::move(work));
}

void schedule(CUgraphNode node, std::set<CUgraphNode>& scheduled, CUgraphExec_st& executable) {
  if (!scheduled.insert(node).second) return;
  for (CUgraphNode earlier : node->dependencies) schedule(earlier, scheduled, executable);
  executable.steps.push_back({node, node->type, node->work});
}

// Newest first wherever the edges allow, so that a missing edge shows.
CUgraphExec_st executable_of(CUgraph graph) {
  CUgraphExec_st executable;
  std::set<CUgraphNode> scheduled;
  for (CUgraphNode node : std::views::reverse(graph->nodes)) schedule(node, scheduled, executable);
  return executable;
}

CUresult list_nodes(const std::vector<CUgraphNode>& all, CUgraphNode* nodes, size_t* count) {
  if (nodes != nullptr) std::copy_n(all.begin(), std::min(*count, all.size()), nodes);
  *count = all.size();
  return CUDA_SUCCESS;
}

template <class Change>
CUresult change_step(CUgraphExec executable, CUgraphNode node, const Change& change) {
  const auto step = std::ranges::find(executable->steps, node, &CUgraphExec_st::Step::node);
  if (step == executable->steps.end()) return CUDA_ERROR_INVALID_VALUE;
  change(*step);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult stand_in::capture_kernel(CUstream stream, const CUDA_KERNEL_NODE_PARAMS& kernel) {
  std::string packed;
  const CUresult result = pack_parameters(kernel.func, kernel.kernelParams, kernel.extra, packed);
  if (result != CUDA_SUCCESS) return result;
  CUgraphNode node = capture_node(stream, CU_GRAPH_NODE_TYPE_KERNEL, kernel_work(kernel.func, packed));
  node->packed = packed;
  for (const auto& slot : kernel.func->slots) node->parameters.push_back(&node->packed[slot.offset]);
  node->kernel = kernel;
  node->kernel.kernelParams = node->parameters.data();
  node->kernel.extra = nullptr;
  return CUDA_SUCCESS;
}

CUresult stand_in::capture_fill(CUstream stream, const CUDA_MEMSET_NODE_PARAMS& fill) {
  capture_node(stream, CU_GRAPH_NODE_TYPE_MEMSET, fill_work(fill.dst, fill.value, fill.width))->fill = fill;
  return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  resolve(stream)->capture = new CUgraph_st;
  resolve(stream)->last_captured = nullptr;
  ++device().captures;
  return state();
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = std::exchange(resolve(stream)->capture, nullptr);
  --device().captures;
  return *graph != nullptr ? state() : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status =
      resolve(stream)->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return state();
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/,
                                CUgraph* graph, const CUgraphNode** newest, const CUgraphEdgeData** /*edges*/,
                                size_t* count) {
  stream = resolve(stream);
  *graph = stream->capture;
  *newest = &stream->last_captured;
  *count = stream->last_captured != nullptr ? 1 : 0;
  return cuStreamIsCapturing(stream, status);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return list_nodes(graph->nodes, nodes, count);
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* /*edges*/,
                                    size_t* count) {
  return list_nodes(node->dependencies, nodes, count);
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* kernel) {
  *kernel = node->kernel;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* fill) {
  *fill = node->fill;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                  const CUDA_BATCH_MEM_OP_NODE_PARAMS* batch) {
  if (batch->count != 1 || batch->paramArray->operation != CU_STREAM_MEM_OP_WRITE_VALUE_32)
    return CUDA_ERROR_NOT_SUPPORTED;
  const auto& write = batch->paramArray->writeValue;
  *node = add_node(graph, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, {after, count},
                   write_work(write.address, write.value));
  return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies(CUgraph /*graph*/, const CUgraphNode* from, const CUgraphNode* to,
                                const CUgraphEdgeData* /*edges*/, size_t count) {
  for (size_t index = 0; index < count; ++index) to[index]->dependencies.push_back(from[index]);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  std::erase(node->graph->nodes, node);
  for (CUgraphNode other : node->graph->nodes) std::erase(other->dependencies, node);
  delete node;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  for (CUgraphNode node : graph->nodes) delete node;
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st(executable_of(graph));
  return state();
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* outcome) {
  const CUgraphExec_st updated = executable_of(graph);
  using Step = CUgraphExec_st::Step;
  const bool is_alike = std::ranges::equal(executable->steps, updated.steps, {}, &Step::type, &Step::type);
  *outcome = {is_alike ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
  if (!is_alike) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  for (size_t index = 0; index < updated.steps.size(); ++index)
    executable->steps[index].work = updated.steps[index].work;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* kernel) {
  std::string packed;
  const CUresult result = pack_parameters(kernel->func, kernel->kernelParams, kernel->extra, packed);
  if (result != CUDA_SUCCESS) return result;
  return change_step(executable, node, [&](auto& step) { step.work = kernel_work(kernel->func, packed); });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
  return change_step(executable, node, [&](auto& step) { step.is_enabled = is_enabled != 0; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return enqueue(stream, [steps = executable->steps] {
    for (const auto& step : steps) {
      if (step.is_enabled) step.work();
    }
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
