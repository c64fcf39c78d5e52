// A graph that can be launched. Each of its branches counts as a stream, so that races between them show.
#include <set>

#include "cudart/graphs.h"

namespace kautopsy::cudart {
namespace {

struct Step {
  cudaGraphNode_t origin;
  Command command;
  probe::Ref<Stack> stack;
  std::vector<size_t> after;
  size_t branch = 0;
};

struct Executable {
  std::vector<Step> steps;  // each after those that it depends on
  std::vector<uint32_t> lanes;
  uint64_t number = 0;
  uint64_t launches = 0;
  Clock past;  // its launches follow each other
};

Handles<Executable, cudaGraphExec_t>& executables() {
  static auto* const all = new Handles<Executable, cudaGraphExec_t>;
  return *all;
}

uint64_t executable_count;

std::vector<Step> steps_of(cudaGraph_t graph) {
  std::vector<Step> steps;
  std::map<cudaGraphNode_t, size_t> placed;
  std::set<size_t> branch_ends;
  size_t branches = 0;
  for (std::vector<cudaGraphNode_t> left = graphs().at(graph).nodes; !left.empty();) {
    const size_t taken = std::erase_if(left, [&](cudaGraphNode_t handle) {
      const Node& node = nodes().at(handle);
      if (!std::ranges::all_of(node.dependencies, [&](cudaGraphNode_t one) { return placed.contains(one); }))
        return false;
      Step step{handle, node.command, node.stack};
      for (cudaGraphNode_t dependency : node.dependencies) step.after.push_back(placed.at(dependency));
      const auto continued =
          std::ranges::find_if(step.after, [&](size_t one) { return branch_ends.erase(one) == 1; });
      step.branch = continued != step.after.end() ? steps[*continued].branch : branches++;
      branch_ends.insert(placed[handle] = steps.size());
      steps.push_back(std::move(step));
      return true;
    });
    require(taken != 0);
  }
  return steps;
}

void launch(Executable& graph, Stream& stream) {
  device().submit(stream, {});
  graph.past.join(stream.past);
  std::vector<Clock> pasts;
  for (const Step& step : graph.steps) {
    Clock past = graph.past;
    for (const size_t earlier : step.after) past.join(pasts[earlier]);
    while (graph.lanes.size() <= step.branch) graph.lanes.push_back(device().take_lane());
    const NodePlace place{{graph.number, graph.launches, pasts.size()}, step.stack};
    device().enqueue(stream, graph.lanes[step.branch], past, step.command, &place);
    stream.past.join(past);
    pasts.push_back(std::move(past));
  }
  ++graph.launches;
  graph.past = stream.past;
  device().submit(stream, {});
}

template <class Make>
cudaError_t change(const char* name, cudaGraphExec_t graph, cudaGraphNode_t node, const Make& make) {
  return call(name, [&] {
    std::vector<Step>& steps = executables().at(graph).steps;
    const auto step = std::ranges::find(steps, node, &Step::origin);
    require(step != steps.end());
    step->command = make();
  });
}

}  // namespace

extern "C" {

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  return call(__func__,
              [&] { given(executable) = executables().add({steps_of(graph), {}, executable_count++}); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call(__func__, [&] {
    for (const uint32_t lane : executables().at(executable).lanes) device().give_back_lane(lane);
    executables().remove(executable);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return call(__func__, [&] {
    Stream& stream = device().stream(handle);
    require(!stream.capture, cudaErrorStreamCaptureUnsupported);
    launch(executables().at(executable), stream);
  });
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* result) {
  return call(__func__, [&] {
    std::vector<Step>& old = executables().at(executable).steps;
    std::vector<Step> steps = steps_of(graph);
    const bool fits = std::ranges::equal(old, steps, [](const Step& one, const Step& other) {
      return one.after == other.after && one.command.index() == other.command.index();
    });
    given(result) = {fits ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged};
    require(fits, cudaErrorGraphExecUpdateFailure);
    for (size_t index = 0; index < old.size(); ++index) old[index].command = std::move(steps[index].command);
  });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* launch) {
  return change(__func__, executable, node, [&] { return command_for(launch); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* copy) {
  return change(__func__, executable, node, [&] { return copy_command(given(copy)); });
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* fill) {
  return change(__func__, executable, node, [&] { return command_for(fill); });
}
}

}  // namespace kautopsy::cudart
