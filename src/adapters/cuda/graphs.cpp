// Executable graphs: what each has in it now, and its replays.
#include <unordered_map>

#include "cuda/command.h"
#include "cuda/node_marks.h"
#include "cuda/tasks.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::cuda {
namespace {

struct Executable {
  uint64_t number = 0;
  uint64_t replays = 0;
  std::shared_ptr<NodeList> nodes;  // which the replays in flight share
  bool has_marks = false;
  std::optional<uint64_t> checked_at;  // a release_count()
};

struct Executables {
  probe::Mutex mutex;
  std::unordered_map<CUgraphExec, Executable> by_handle;
  uint64_t count = 0;
};

template <class Action>
void with_executable(CUgraphExec handle, const Action& action) {
  Executables& all = probe::PerProcess<Executables>::get();
  const std::lock_guard lock(all.mutex);
  if (const auto found = all.by_handle.find(handle); found != all.by_handle.end()) action(found->second);
}

void lose_sight_of(Executable& executable) {
  executable.nodes = std::make_shared<NodeList>();
  probe::unchecked("graph " + std::to_string(executable.number),
                   "it was changed in a way that is not followed, so its nodes are not checked or named");
}

template <class Change>
void change_node(CUgraphExec handle, CUgraphNode node, const Change& change) {
  with_executable(handle, [&](Executable& executable) {
    if (executable.nodes.use_count() > 1) executable.nodes = std::make_shared<NodeList>(*executable.nodes);
    const auto found = std::ranges::find(*executable.nodes, node, &Node::handle);
    if (found == executable.nodes->end()) {
      lose_sight_of(executable);
      return;
    }
    change(*found);
    executable.checked_at.reset();
  });
}

constexpr auto instantiate = [](const auto& next, CUgraphExec* handle, CUgraph graph, auto... rest) {
  NodeList nodes;
  std::optional<NodeMarks> marks;
  guarded([&] {
    nodes = read_nodes(graph);
    if (probe::process_config().sync && nodes.size() > 1) marks.emplace(graph, nodes);
  });
  bool has_marks = marks && marks->are_in_graph();
  CUresult result = next(handle, graph, rest...);
  marks.reset();
  // A graph that the device is to launch may have no such nodes.
  if (result != CUDA_SUCCESS && std::exchange(has_marks, false)) result = next(handle, graph, rest...);
  if (result != CUDA_SUCCESS) return result;
  guarded([&] {
    Executables& all = probe::PerProcess<Executables>::get();
    const std::lock_guard lock(all.mutex);
    if (probe::process_config().sync && nodes.size() > 1 && !has_marks)
      probe::unchecked("graph " + std::to_string(all.count),
                       "its nodes cannot be marked, so --sync names none");
    all.by_handle[*handle] = {
        .number = all.count++, .nodes = std::make_shared<NodeList>(std::move(nodes)), .has_marks = has_marks};
  });
  return result;
};

constexpr auto update_graph = [](const auto& next, CUgraphExec handle, CUgraph graph, auto... rest) {
  NodeList nodes;
  std::optional<NodeMarks> marks;
  guarded([&] {
    nodes = read_nodes(graph);
    bool has_marks = false;
    with_executable(handle, [&](const Executable& executable) { has_marks = executable.has_marks; });
    if (has_marks) marks.emplace(graph, nodes);
  });
  const CUresult result = next(handle, graph, rest...);
  if (result != CUDA_SUCCESS) return result;
  guarded([&] {
    with_executable(handle, [&](Executable& executable) {
      // The program goes on naming nodes by the first graph's handles, and the driver does not tell how it
      // paired them.
      const NodeList& old = *executable.nodes;
      if (!std::ranges::all_of(old, &Node::is_enabled) || (old.empty() && !nodes.empty())) {
        lose_sight_of(executable);
        return;
      }
      if (!std::ranges::equal(old, nodes, {}, &Node::handle, &Node::handle)) {
        for (Node& node : nodes) node.handle = nullptr;
      }
      executable.nodes = std::make_shared<NodeList>(std::move(nodes));
      executable.checked_at.reset();
    });
  });
  return result;
};

constexpr auto update_node = [](const auto& next, CUgraphExec handle, CUgraphNode node, auto* parameters,
                                auto... rest) {
  const CUresult result = next(handle, node, parameters, rest...);
  if (result != CUDA_SUCCESS) return result;
  guarded([&] {
    if (const std::shared_ptr<NodeWork> work = work_of(*parameters)) {
      describe_origin(work->task);
      change_node(handle, node, [&](Node& changed) { changed.work = work; });
    } else if (type_of(node) == CU_GRAPH_NODE_TYPE_GRAPH) {
      with_executable(handle, lose_sight_of);
    }
  });
  return result;
};

constexpr auto update_child = [](const auto& next, CUgraphExec handle, CUgraphNode node, CUgraph child) {
  const CUresult result = next(handle, node, child);
  if (result == CUDA_SUCCESS) guarded([&] { with_executable(handle, lose_sight_of); });
  return result;
};

constexpr auto enable_node = [](const auto& next, CUgraphExec handle, CUgraphNode node, unsigned is_enabled) {
  const CUresult result = next(handle, node, is_enabled);
  if (result == CUDA_SUCCESS)
    guarded([&] { change_node(handle, node, [&](Node& changed) { changed.is_enabled = is_enabled != 0; }); });
  return result;
};

constexpr auto replay_graph = [](const auto& next, CUgraphExec handle, CUstream stream) {
  Enqueue enqueue(next, stream);
  enqueue.begin([&](Command& command) {
    probe::LiveTask& task = *command.task;
    task.name = "a graph";
    with_executable(handle, [&](Executable& executable) {
      task.name = "graph " + std::to_string(executable.number);
      task.graph = {.graph = executable.number, .replay = executable.replays++};
      command.nodes = executable.nodes;
      const uint64_t releases = release_count();
      command.may_have_stale_pointers = std::exchange(executable.checked_at, releases) != releases;
    });
  });
  return enqueue.end(next(handle, stream));
};

constexpr auto destroy_executable = [](const auto& next, CUgraphExec handle) {
  guarded([&] {
    Executables& all = probe::PerProcess<Executables>::get();
    const std::lock_guard lock(all.mutex);
    all.by_handle.erase(handle);
  });
  return next(handle);
};

}  // namespace

void hook_graphs(Hooks& hooks) {
  KAUTOPSY_HOOK(cuGraphInstantiate, "", 10000, instantiate);
  KAUTOPSY_HOOK(cuGraphInstantiate, "_v2", 11000, instantiate);
  KAUTOPSY_HOOK(cuGraphInstantiateWithFlags, "", 11040, instantiate);
  KAUTOPSY_HOOK(cuGraphInstantiateWithParams, "", 12000, instantiate);
  KAUTOPSY_HOOK(cuGraphExecUpdate, "", 10020, update_graph);
  KAUTOPSY_HOOK(cuGraphExecUpdate, "_v2", 12000, update_graph);
  KAUTOPSY_HOOK(cuGraphExecKernelNodeSetParams, "", 10010, update_node);
  KAUTOPSY_HOOK(cuGraphExecKernelNodeSetParams, "_v2", 12000, update_node);
  KAUTOPSY_HOOK(cuGraphExecMemcpyNodeSetParams, "", 10020, update_node);
  KAUTOPSY_HOOK(cuGraphExecMemsetNodeSetParams, "", 10020, update_node);
  KAUTOPSY_HOOK(cuGraphExecNodeSetParams, "", 12020, update_node);
  KAUTOPSY_HOOK(cuGraphExecChildGraphNodeSetParams, "", 11010, update_child);
  KAUTOPSY_HOOK(cuGraphNodeSetEnabled, "", 11060, enable_node);
  KAUTOPSY_HOOK(cuGraphLaunch, "", 10000, replay_graph);
  KAUTOPSY_HOOK(cuGraphExecDestroy, "", 10000, destroy_executable);
}

}  // namespace kautopsy::cuda
