#include "analysis/resolver.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "analysis/library_line.h"
#include "base/error.h"
#include "model/imported.h"

namespace kautopsy::analysis {
namespace {

constexpr off_t max_source_size = 16 * mebibyte;
constexpr size_t max_shown_line = 200;
constexpr uint64_t max_program_text = 256 * mebibyte;
constexpr size_t max_frames = 256;

bool is_own_line(const Location& location) {
  // Python names generated code like <this>, but also what is given with -c, on standard input or at a
  // prompt.
  constexpr std::array typed{"<string>", "<stdin", "<python-input-", "<ipython-input-"};
  const bool is_generated =
      location.file.starts_with('<') &&
      std::ranges::none_of(typed, [&](const char* start) { return location.file.starts_with(start); });
  return location.line != 0 && !location.file.empty() && !is_generated && !is_library_path(location.file) &&
         !is_library_path(location.binary);
}

std::optional<Location> own_line_in(const std::vector<Location>& stack) {
  const auto is_own_binary = [](const Location& location) {
    return !location.binary.empty() && !is_library_path(location.binary);
  };
  auto found = std::ranges::find_if(stack, is_own_line);
  // Without lines, prefer the executable to a library that merely lies outside the system's folders.
  if (found == stack.end()) {
    found = std::ranges::find_if(stack, [&](const Location& location) {
      return is_own_binary(location) && location.binary.find(".so") == std::string::npos;
    });
  }
  if (found == stack.end()) found = std::ranges::find_if(stack, is_own_binary);
  if (found == stack.end())
    found = std::ranges::find_if(stack, [](const Location& location) { return location.line != 0; });
  if (found == stack.end()) found = stack.begin();
  return found != stack.end() ? std::optional(*found) : std::nullopt;
}

// CUDA's compilers put a stub between `kernel<<<...>>>()` and the runtime. nvcc calls that from a host
// function with the kernel's name and line. Neither is where the kernel was launched.
void drop_launch_stubs(std::vector<Location>& stack) {
  const auto is_stub = [](const Location& frame) {
    return frame.function.find("__device_stub_") != std::string::npos;
  };
  const auto stub = std::ranges::find_if(stack.rbegin(), stack.rend(), is_stub);
  if (stub == stack.rend()) return;
  auto caller = stub.base();
  if (caller != stack.end()) {
    std::string name = caller->function.substr(0, caller->function.find_first_of("<(", 1));
    name.erase(0, name.find_last_of(": ") + 1);
    const auto is_its_stub = [&](const Location& frame) {
      return frame.function.find(std::to_string(name.size()) + name) != std::string::npos ||
             frame.function.ends_with("__device_stub_" + name);
    };
    if (!name.empty() && std::any_of(std::ranges::find_if(stack, is_stub), caller, is_its_stub)) ++caller;
  }
  stack.erase(stack.begin(), caller);
}

std::string source_text(const Location& location, uint64_t run_start_ns) {
  if (location.line == 0 || !is_source_unchanged(location.file, run_start_ns)) return {};
  std::ifstream file(location.file);
  std::string text;
  for (uint32_t line = 0; line < location.line; ++line) {
    if (!std::getline(file, text)) return {};
  }
  text.erase(0, text.find_first_not_of(" \t"));
  text.erase(text.find_last_not_of(" \t\r") + 1);
  return text.size() > max_shown_line ? text.substr(0, max_shown_line) + "..." : text;
}

}  // namespace

bool is_source_unchanged(const std::string& path, uint64_t run_start_ns) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= max_source_size &&
         (static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000) + status.st_mtim.tv_nsec <=
             run_start_ns;
}

void Resolver::add_locations(const Frame& frame, std::vector<Location>& stack) {
  const auto* module = catalog_.find<Module>(frame.module);
  if (module == nullptr) {
    stack.push_back({frame.file, frame.line, frame.function, "",
                     frame.file.empty() ? std::optional(frame.offset) : std::nullopt});
    return;
  }
  const std::vector<Frame>& sources = symbols_.resolve(*module, frame.offset);
  for (const Frame& source : sources)
    stack.push_back({source.file, source.line, source.function, module->path, frame.offset});
  if (sources.empty()) stack.push_back({.binary = module->path, .offset = frame.offset});
}

CallSiteRef Resolver::origin(Id stack) {
  CallSiteRef& known = origins_[stack];
  if (known) return known;
  auto origin = std::make_shared<CallSite>();
  if (const auto* recorded = catalog_.find<Stack>(stack)) {
    origin->module = recorded->module;
    for (const Frame& frame : recorded->frames) {
      add_locations(frame, origin->stack);
      // Beyond main is only the C library's start-up.
      if (origin->stack.size() >= max_frames ||
          (frame.module != 0 && origin->stack.back().function == "main"))
        break;
    }
  }
  drop_launch_stubs(origin->stack);
  origin->own_line = own_line_in(origin->stack);
  if (const auto& line = origin->own_line;
      line && (line->binary + line->file).find("/lib/kautopsy/") != std::string::npos) {
    // The stack of kautopsy's own replay program means nothing to the user.
    *origin = {};
  }
  if (const auto& line = origin->own_line) {
    origin->source_text = is_imported(*process_) ? symbols_.quoted_line(line->file, line->line)
                                                 : source_text(*line, process_->start_ns);
  }
  if (!is_imported(*process_)) origin->library_line = library_line_of(*origin);
  if (const auto& line = origin->library_line) origin->library_text = source_text(*line, process_->start_ns);
  return known = origin;
}

std::shared_ptr<const AllocationView> Resolver::allocation(Id id) {
  const auto* allocation = catalog_.find<Allocation>(id);
  if (allocation == nullptr) return nullptr;
  std::shared_ptr<const AllocationView>& known = allocations_[id];
  if (known) return known;
  const auto* parent = catalog_.find<Allocation>(allocation->parent);
  return known = std::make_shared<AllocationView>(
             AllocationView{*allocation, parent != nullptr ? std::optional(parent->number) : std::nullopt,
                            origin(allocation->stack)});
}

std::shared_ptr<const Operator> Resolver::operation(Id id) {
  const auto* recorded = catalog_.find<Operator>(id);
  return recorded != nullptr ? std::make_shared<const Operator>(*recorded) : no_operator();
}

std::shared_ptr<const ProgramSource> Resolver::source(Id program) {
  std::shared_ptr<const ProgramSource>& known = sources_[program];
  const auto* recorded = known ? nullptr : catalog_.find<Program>(program);
  if (recorded != nullptr) known = std::make_shared<ProgramSource>(*recorded, blobs_);
  return known;
}

TaskView Resolver::task(Task task, Progress progress) {
  TaskView view{.process = process_, .op = task.name, .progress = progress, .origin = origin(task.stack)};
  const auto* kernel = catalog_.find<Kernel>(task.kernel);
  if (kernel != nullptr) {
    view.op = kernel->name;
    view.program = kernel->program;
    view.source = source(kernel->program);
    view.symbol = kernel->symbol;
  }
  if (const auto* stream = catalog_.find<Stream>(task.stream)) {
    view.stream = stream->number;
    if (const auto* device = catalog_.find<Device>(stream->device)) {
      view.api = device->api;
      view.device = device->name;
    }
  }
  view.operation = operation(task.operator_id != 0 ? task.operator_id : task.earlier_operator_id);
  if (view.is_framework()) view.tensors = view.operation->tensors;
  if (view.operation->forward_stack != 0) view.forward = origin(view.operation->forward_stack);
  const std::vector<Parameter>& parameters =
      kernel != nullptr ? kernel->parameters : view.operation->parameters;
  view.arguments.reserve(task.arguments.size());
  for (Argument& argument : task.arguments) {
    const size_t index = view.arguments.size();
    Parameter parameter = index < parameters.size() ? parameters[index] : Parameter{};
    if (task.kind == TaskKind::transfer) parameter.name = index == 0 ? "destination" : "source";
    if (parameter.name.empty()) parameter.name = "arg" + std::to_string(index);
    if (view.source && argument.kind == ArgumentKind::value && parameter.dtype == DType::unknown &&
        !parameter.type.empty())
      view.source->aliases().decode(parameter, argument.bytes.size());
    auto memory = allocation(argument.allocation);
    view.arguments.push_back({std::move(parameter), std::move(argument), std::move(memory)});
  }
  for (Pointer& pointer : task.pointers) {
    auto memory = allocation(pointer.allocation);
    if (memory && pointer.argument < view.arguments.size())
      view.arguments[pointer.argument].pointers.push_back({std::move(pointer), std::move(memory)});
  }
  if (task.graph && task.graph->replay_stack != 0) view.replayed = origin(task.graph->replay_stack);
  if (passes_ && task.step) {
    view.is_step_a_pass = passes_->withdrawn_at == 0;
    if (task.id < passes_->withdrawn_at) task.step = 0;
  }
  task.arguments.clear();
  task.pointers.clear();
  view.task = std::move(task);
  return view;
}

std::optional<TaskView> Resolver::task(const TaskState& state) {
  const auto* recorded = catalog_.find<Task>(state.task);
  return recorded != nullptr ? std::optional(task(*recorded, state.progress)) : std::nullopt;
}

ProgramView program_view(Program program, const store::BlobFolder& blobs,
                         const std::function<void(const std::string&)>& on_damage) {
  const auto text = [&](const std::string& blob) -> std::string {
    try {
      return blob.empty() ? "" : blobs.read(blob, max_program_text);
    } catch (const InputError& error) {
      on_damage(error.what());
      return "";
    }
  };
  ProgramView view{.log = text(program.log_blob)};
  for (const Unit& unit : program.units)
    view.sources.push_back(unit.form == CodeFormat::source ? text(unit.blob) : "");
  view.program = std::move(program);
  return view;
}

}  // namespace kautopsy::analysis
