#include "torch/sites.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "probe/probe.h"
#include "probe/process.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// The user's own line can lie far outside a library's model.
constexpr ptrdiff_t kept_inner_frames = 48;
constexpr ptrdiff_t kept_outer_frames = 16;
constexpr size_t max_sites = 200'000;

bool is_in(const abi::Frame& frame, std::initializer_list<std::string_view> files) {
  const std::string_view file = frame.file;
  return std::ranges::any_of(files, [&](std::string_view end) { return file.ends_with(end); });
}

bool calls_module(const abi::Frame& frame) {
  return is_in(frame, {"/torch/nn/modules/module.py"}) &&
         std::string_view(frame.function).ends_with("call_impl");
}

// These stand between every two modules, or between a kernel and its caller.
bool is_plumbing(const abi::Frame& frame) {
  if (std::string_view(frame.file).find("/_kautopsy_torch/audit/") != std::string_view::npos) return true;
  if (std::string_view(frame.file).find("/_kautopsy_torch/kernels/") != std::string_view::npos) return true;
  return calls_module(frame) || is_in(frame, {"/triton/runtime/jit.py", "/triton/runtime/autotuner.py",
                                              "/triton/compiler/compiler.py", "/_kautopsy_torch/regions.py",
                                              "/_kautopsy_torch/reruns.py", "/_kautopsy_torch/graphs.py",
                                              "/_kautopsy_torch/modules.py", "/_kautopsy_torch/waits.py"});
}

bool is_compiler(const abi::Frame& frame) {
  return is_in(frame, {"/torch/_dynamo/convert_frame.py", "/torch/_dynamo/symbolic_convert.py",
                       "/torch/_inductor/compile_fx.py", "/torch/_subclasses/fake_tensor.py",
                       "/torch/fx/experimental/proxy_tensor.py"}) &&
         std::string_view(frame.function) != "run";
}

void place_in_generation(std::span<const abi::Frame> frames, Site& site) {
  const auto generate = std::ranges::find_if(
      frames, [](const abi::Frame& frame) { return std::string_view(frame.function) == "generate"; });
  site.is_generating = generate != frames.end();
  site.is_in_pass = site.is_generating && std::any_of(frames.begin(), generate, [](const abi::Frame& frame) {
                      return calls_module(frame) || std::string_view(frame.function) == "forward";
                    });
}

uint64_t checkpointed_path_of(std::span<const abi::Frame> frames, const char* module) {
  std::string path;
  for (const abi::Frame& frame : frames) {
    if (is_in(frame, {"/torch/utils/checkpoint.py", "/_kautopsy_torch/audit/checkpoints.py"})) break;
    if (std::string_view(frame.file).find("/torch/distributed/fsdp/") != std::string_view::npos) return 0;
    if (is_in(frame, {"/torch/nn/modules/module.py"})) {
      path += module != nullptr ? module : "";
      break;
    }
    path += fmt::format("{}:{} ", frame.file, frame.line);
  }
  return path.empty() ? 0 : std::hash<std::string>()(path);
}

Site site_of(std::span<const abi::Frame> frames, const char* module) {
  Site site{.stack = stack_of(frames, module)};
  place_in_generation(frames, site);
  site.checkpointed_path = checkpointed_path_of(frames, module);
  site.begins_backward = frames.size() > 1 && std::string_view(frames[0].function) == "_make_grads" &&
                         std::string_view(frames[1].function) == "backward";
  bool is_inside_backward = true;
  for (const abi::Frame& frame : frames) {
    is_inside_backward = is_inside_backward && !is_in(frame, {"/torch/autograd/__init__.py"});
    site.is_recomputing =
        site.is_recomputing || (is_inside_backward && is_in(frame, {"/torch/utils/checkpoint.py"}));
    if (is_in(frame, {"grad_scaler.py"}))
      (std::string_view(frame.function) == "scale" ? site.scales_loss : site.ends_scaled_step) = true;
    if (is_in(frame, {"/torch/multiprocessing/reductions.py"})) site.takes_shared_memory = true;
    if (is_in(frame, {"/torch/_tensor_str.py"})) site.destination = Destination::host;
    if (std::string_view(frame.function) == "_make_grads") site.destination = Destination::loss;
    if (site.place.empty() && !is_plumbing(frame) &&
        !std::string_view(frame.file).starts_with(installation().folder))
      site.place = fmt::format("{}:{}", frame.file, frame.line);
  }
  return site;
}

}  // namespace

probe::Ref<Stack> stack_of(std::span<const abi::Frame> frames, const char* module) {
  Stack stack{.id = probe::next_id()};
  for (const abi::Frame& frame : frames) {
    if (!is_plumbing(frame))
      stack.frames.push_back({.file = frame.file, .line = frame.line, .function = frame.function});
  }
  if (std::ssize(stack.frames) > kept_inner_frames + kept_outer_frames) {
    stack.frames.erase(stack.frames.begin() + kept_inner_frames, stack.frames.end() - kept_outer_frames);
    stack.frames.shrink_to_fit();
  }
  if (module != nullptr) stack.module = module;
  return std::make_shared<probe::Defined<Stack>>(std::move(stack));
}

const Site* define_site(std::span<const abi::Frame> frames, const char* module) {
  static auto* const known = new std::unordered_map<std::string, Site>;
  static const auto* const compiling = new Site{.is_compiling = true};
  if (std::ranges::any_of(frames, is_compiler)) return compiling;
  std::string text = module != nullptr ? fmt::format("in {}", module) : "";
  for (const abi::Frame& frame : frames)
    text += fmt::format("\n{}:{} {}", frame.file, frame.line, frame.function);
  const std::string key = store::content_hash(text);
  if (const auto found = known->find(key); found != known->end()) return &found->second;
  if (known->size() < max_sites) return &known->emplace(key, site_of(frames, module)).first->second;
  probe::unchecked("", fmt::format("operators have no lines after the first {} different stacks", max_sites));
  return nullptr;
}

probe::Ref<Stack> python_stack(void* python_thread, bool is_stopped) {
  probe::Ref<Stack> stack;
  const auto keep = [](void* result, const abi::Frame* frames, size_t count) {
    *static_cast<probe::Ref<Stack>*>(result) = stack_of({frames, count}, nullptr);
  };
  services().visit_python_stack(python_thread, is_stopped, keep, &stack);
  return stack;
}

}  // namespace kautopsy::pytorch
