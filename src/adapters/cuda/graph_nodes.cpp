#include "cuda/graph_nodes.h"

#include <unordered_map>

#include "cuda/hooks.h"
#include "cuda/tasks.h"
#include "probe/checks.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::cuda {
namespace {

// As each node was when the program made it, until its graph is destroyed.
struct MadeNodes {
  probe::Mutex mutex;
  std::unordered_map<CUgraph, std::unordered_map<CUgraphNode, std::shared_ptr<const NodeWork>>> by_graph;
};

MadeNodes& made_nodes() { return probe::PerProcess<MadeNodes>::get(); }

template <class Parameters>
std::shared_ptr<NodeWork> kernel_work(const Parameters& kernel) {
  CUfunction function = kernel.func;
  if constexpr (requires { kernel.kern; }) {
    if (function == nullptr) function = reinterpret_cast<CUfunction>(kernel.kern);
  }
  auto work = std::make_shared<NodeWork>();
  describe_launch({function,
                   {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
                   {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
                   kernel.sharedMemBytes,
                   kernel.kernelParams,
                   kernel.extra},
                  work->task, &work->regions);
  return work;
}

std::shared_ptr<NodeWork> transfer_work(const TransferCall& transfer) {
  auto work = std::make_shared<NodeWork>();
  describe_transfer(transfer, work->task, &work->regions);
  return work;
}

template <class Parameters>
std::shared_ptr<NodeWork> fill_work(const Parameters& fill) {
  return transfer_work({"fill", fill.dst, 0, fill.width * fill.height * fill.elementSize});
}

std::shared_ptr<NodeWork> unread_work(const char* name) {
  auto work = std::make_shared<NodeWork>();
  work->task.name = name;
  return work;
}

template <class Parameters>
std::shared_ptr<NodeWork> read_with(CUresult (*get)(CUgraphNode, Parameters*), CUgraphNode node) {
  Parameters parameters{};  // NOLINT(bugprone-invalid-enum-default-initialization): the driver fills it
  return get(node, &parameters) == CUDA_SUCCESS ? work_of(parameters) : unread_work("an unnamed node");
}

std::shared_ptr<NodeWork> read_work(CUgraphNode node) {
  switch (type_of(node)) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return read_with(driver().cuGraphKernelNodeGetParams, node);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return read_with(driver().cuGraphMemcpyNodeGetParams, node);
    case CU_GRAPH_NODE_TYPE_MEMSET: return read_with(driver().cuGraphMemsetNodeGetParams, node);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return unread_work("a conditional graph");
    default: return nullptr;
  }
}

// An argument as the device gets it, whatever was known of its pointers at the time.
std::string raw_argument(const probe::LiveTask& task, const Argument& argument) {
  if (argument.kind == ArgumentKind::value) return argument.bytes;
  const auto allocation = task.needed<probe::Defined<Allocation>>(argument.allocation);
  const uint64_t address = argument.offset + (allocation ? allocation->address : 0);
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

bool is_unchanged(const probe::LiveTask& made, const probe::LiveTask& now) {
  return made.op() == now.op() && made.global_size == now.global_size && made.local_size == now.local_size &&
         std::ranges::equal(made.arguments, now.arguments, [&](const Argument& one, const Argument& other) {
           return raw_argument(made, one) == raw_argument(now, other);
         });
}

std::shared_ptr<const NodeWork> as_it_was_made(CUgraph graph, CUgraphNode node,
                                               std::shared_ptr<NodeWork> now) {
  std::shared_ptr<const NodeWork> made;
  {
    const std::lock_guard lock(made_nodes().mutex);
    if (const auto nodes = made_nodes().by_graph.find(graph); nodes != made_nodes().by_graph.end()) {
      if (const auto found = nodes->second.find(node); found != nodes->second.end()) made = found->second;
    }
  }
  if (made && is_unchanged(made->task, now->task)) return made;
  if (made && made->task.op() == now->task.op()) {
    now->task.stack = now->task.refer_to(made->task.needed<probe::Defined<Stack>>(made->task.stack));
  } else {
    describe_origin(now->task);
  }
  return now;
}

void add_nodes(CUgraph graph, CUgraphNode child_graph, NodeList& nodes) {
  for (CUgraphNode handle : handles_in(graph)) {
    CUgraphNode outermost = child_graph != nullptr ? child_graph : handle;
    CUgraph child = nullptr;
    if (type_of(handle) == CU_GRAPH_NODE_TYPE_GRAPH &&
        driver().cuGraphChildGraphNodeGetGraph(handle, &child) == CUDA_SUCCESS) {
      add_nodes(child, outermost, nodes);
    } else if (std::shared_ptr<NodeWork> work = read_work(handle)) {
      nodes.push_back({handle, outermost, as_it_was_made(graph, handle, std::move(work))});
    }
  }
}

void note_node(CUgraph graph, CUgraphNode node) {
  std::shared_ptr<NodeWork> work = read_work(node);
  if (!work) return;
  describe_origin(work->task);
  const std::lock_guard lock(made_nodes().mutex);
  made_nodes().by_graph[graph][node] = std::move(work);
}

probe::TaskRef node_in_replay(const NodeList& nodes, size_t index, const probe::LiveTask& replay) {
  const probe::LiveTask& made = nodes[index].work->task;
  probe::TaskRef task = probe::new_task();
  static_cast<Task&>(*task) = made;
  task->needs = made.needs;
  task->id = probe::next_id();
  task->launch = replay.launch;
  task->on_stream = replay.on_stream;
  task->stream = task->refer_to(replay.on_stream);
  task->thread = replay.thread;
  task->time_ns = replay.time_ns;
  task->step = replay.step;
  task->range = replay.range;
  GraphPlace& place = task->graph.emplace(replay.graph.value_or(GraphPlace{}));
  place.node = index;
  place.replay_stack = task->refer_to(replay.needed<probe::Defined<Stack>>(replay.stack));
  // It is kept beside its finding. The journal has the replay.
  task->recorded = true;
  task->progress = Progress::running;
  return task;
}

// A pointer just past the end of one allocation can be the start of the next, which it never touches.
bool may_be_end_of_another(const NodeWork& work, uint64_t address) {
  return std::ranges::any_of(work.regions, [address](const RegionRef& region) {
    return region->allocation->address + region->allocation->size == address;
  });
}

// Of the arguments, and offsets into the region.
std::vector<std::pair<size_t, uint64_t>> uses_of(const Task& task, Id allocation, Certainty certainty) {
  std::vector<std::pair<size_t, uint64_t>> uses;
  for (size_t index = 0; index < task.arguments.size(); ++index) {
    if (task.arguments[index].allocation == allocation)
      uses.emplace_back(index, task.arguments[index].offset);
  }
  if (certainty == Certainty::replayed) return uses;
  if (!uses.empty()) return {};  // They were reported at the replay.
  for (const Pointer& pointer : task.pointers) {
    if (pointer.allocation == allocation) uses.emplace_back(pointer.argument, pointer.offset);
  }
  return uses;
}

std::string argument_name(const Task& task, size_t index) {
  if (task.kind == TaskKind::transfer) return index == 0 ? "destination" : "source";
  return "arg" + std::to_string(index);
}

constexpr auto add_node = [](const auto& next, CUgraphNode* node, CUgraph graph, auto... rest) {
  const CUresult result = next(node, graph, rest...);
  if (result == CUDA_SUCCESS) guarded([&] { note_node(graph, *node); });
  return result;
};

constexpr auto destroy_graph = [](const auto& next, CUgraph graph) {
  guarded([&] {
    const std::lock_guard lock(made_nodes().mutex);
    made_nodes().by_graph.erase(graph);
  });
  return next(graph);
};

}  // namespace

std::shared_ptr<NodeWork> work_of(const CUDA_KERNEL_NODE_PARAMS_v1& kernel) { return kernel_work(kernel); }
std::shared_ptr<NodeWork> work_of(const CUDA_KERNEL_NODE_PARAMS_v2& kernel) { return kernel_work(kernel); }
std::shared_ptr<NodeWork> work_of(const CUDA_MEMCPY3D& copy) { return transfer_work(transfer_of(copy)); }
std::shared_ptr<NodeWork> work_of(const CUDA_MEMSET_NODE_PARAMS& fill) { return fill_work(fill); }

std::shared_ptr<NodeWork> work_of(const CUgraphNodeParams& any) {
  switch (any.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return kernel_work(any.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return work_of(any.memcpy.copyParams);
    case CU_GRAPH_NODE_TYPE_MEMSET: return fill_work(any.memset);
    default: return nullptr;
  }
}

std::vector<CUgraphNode> handles_in(CUgraph graph) {
  size_t count = 0;
  if (driver().cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return {};
  std::vector<CUgraphNode> handles(count);
  if (driver().cuGraphGetNodes(graph, handles.data(), &count) != CUDA_SUCCESS) return {};
  return handles;
}

CUgraphNodeType type_of(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  driver().cuGraphNodeGetType(node, &type);
  return type;
}

NodeList read_nodes(CUgraph graph) {
  NodeList nodes;
  add_nodes(graph, nullptr, nodes);
  return nodes;
}

void note_captured_node(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  const CUgraphNode* newest = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  if (driver().cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, &newest, &edges, &count) ==
          CUDA_SUCCESS &&
      status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1)
    note_node(graph, *newest);
}

std::vector<probe::TaskRef> running_nodes(const NodeList& nodes, const probe::LiveTask& replay) {
  std::vector<probe::TaskRef> running;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    if (node.is_enabled && (nodes.size() == 1 || (node.mark && node.mark->value() != 0)))
      running.push_back(node_in_replay(nodes, index, replay));
  }
  return running;
}

void report_stale_pointers(const NodeList& nodes, const probe::LiveTask& replay, Certainty certainty) {
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!nodes[index].is_enabled) continue;
    const NodeWork& work = *nodes[index].work;
    for (const RegionRef& region : work.regions) {
      for (const auto& [argument, offset] : uses_of(work.task, region->allocation->id, certainty)) {
        const uint64_t address = region->allocation->address + offset;
        probe::Ref<Stack> released_at = release_of(*region, address);
        if (!released_at || (work.task.is_launch() && may_be_end_of_another(work, address))) continue;
        probe::report_offence({.cause = Cause::use_after_free,
                               .facts = {.object = {.name = argument_name(work.task, argument)}},
                               .launch = node_in_replay(nodes, index, replay),
                               .allocation = region->allocation,
                               .since = std::move(released_at)});
        break;
      }
    }
  }
}

void hook_graph_nodes(Hooks& hooks) {
  KAUTOPSY_HOOK(cuGraphAddKernelNode, "", 10000, add_node);
  KAUTOPSY_HOOK(cuGraphAddKernelNode, "_v2", 12000, add_node);
  KAUTOPSY_HOOK(cuGraphAddMemcpyNode, "", 10000, add_node);
  KAUTOPSY_HOOK(cuGraphAddMemsetNode, "", 10000, add_node);
  KAUTOPSY_HOOK(cuGraphAddNode, "", 12020, add_node);
  KAUTOPSY_HOOK(cuGraphAddNode, "_v2", 12030, add_node);
  KAUTOPSY_HOOK(cuGraphDestroy, "", 10000, destroy_graph);
}

}  // namespace kautopsy::cuda
