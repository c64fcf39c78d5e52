#include "opencl/checked_launch.h"

#include <fmt/core.h>

#include "opencl/kernels.h"
#include "opencl/memory.h"
#include "opencl/shadow_commands.h"
#include "opencl/twin_programs.h"
#include "probe/process.h"
#include "probe/twins.h"

namespace kautopsy::opencl {
namespace {

void require_taken(cl_int status, std::string_view what) {
  if (status != CL_SUCCESS)
    throw probe::Uncheckable(
        fmt::format("the driver refused {} of its checked form: {}", what, error_name(status)));
}

// A twin's kernel object, with the arguments of one launch.
class TwinLaunch {
 public:
  TwinLaunch(std::shared_ptr<TwinProgram> program, KernelExtras extras)
      : program_(std::move(program)), extras_(std::move(extras)), kernel_(program_->take_kernel()) {}
  TwinLaunch(const TwinLaunch&) = delete;
  TwinLaunch& operator=(const TwinLaunch&) = delete;

  ~TwinLaunch() {
    if (report_) report_->recycle();
    // Execution info cannot be taken back.
    if (extras_.execution_info) {
      next.clReleaseKernel(kernel_);
    } else {
      program_->give_back(kernel_);
    }
  }

  void bind(const probe::Flight& flight, probe::LaunchCheck& check) {
    for (const Argument& argument : flight.task->arguments) {
      const cl_int status = check.is_gone(index_) ? set(cl_mem{}) : set_own(argument, flight);
      require_taken(status, "an argument");
    }
    bind_bounds(check);
    if (const auto shadows = check.shadows()) bind_shadows(check.twin(), *shadows);
    if (check.twin().takes_ranges) bind_ranges(check.ranges());
    report_ =
        program_->reports().take(check.report_bytes(), check.report_bytes() > report_size(check.twin()));
    require_taken(report_->bind(kernel_, index_), "the report");
    if (!extras_.execution_info) return;
    for (const auto& [name, value] : *extras_.execution_info)
      require_taken(next.clSetKernelExecInfo(kernel_, name, value.size(), value.data()),
                    "the execution info");
  }

  cl_kernel kernel() const { return kernel_; }

  std::unique_ptr<probe::Report> report_after(cl_command_queue queue, cl_event launch) {
    std::unique_ptr<ClReport> report = std::move(report_);
    report->fetch_after(queue, launch);
    return report;
  }

 private:
  template <class T>
  cl_int set(T value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is passed as a pointer to it
    return next.clSetKernelArg(kernel_, index_++, sizeof value, static_cast<const void*>(&value));
  }

  cl_int set_own(const Argument& argument, const probe::Flight& flight) {
    switch (argument.kind) {
      case ArgumentKind::value:
        return next.clSetKernelArg(kernel_, index_++, argument.bytes.size(), argument.bytes.data());
      case ArgumentKind::scratch: return next.clSetKernelArg(kernel_, index_++, argument.size, nullptr);
      case ArgumentKind::sampler: return set(argument.offset);
      case ArgumentKind::address:
        return (extras_.set_pointer != nullptr ? extras_.set_pointer : next.clSetKernelArgSVMPointer)(
            kernel_, index_++, probe::pointer_to<const void>(argument.offset));
      case ArgumentKind::memory: {
        const ClMemory& memory = as_cl(*flight.memory(argument.allocation));
        if (memory.handle() != nullptr) return set(memory.handle());
        return next.clSetKernelArgSVMPointer(
            kernel_, index_++, probe::pointer_to<const void>(memory.allocation()->address + argument.offset));
      }
      default: return set(cl_mem{});
    }
  }

  void bind_bounds(const probe::LaunchCheck& check) {
    const std::vector<uint32_t>& bounded = check.twin().bounded;
    for (const uint32_t parameter : bounded) {
      require_taken(set(check.arguments().at(parameter).below), "a bound");
      require_taken(set(check.arguments().at(parameter).above), "a bound");
    }
    for (size_t first = 0; first < bounded.size(); first += bans_per_word) {
      uint64_t bans = 0;
      for (size_t index = 0; index < bans_per_word && first + index < bounded.size(); ++index)
        bans |= bans_of(check.arguments().at(bounded[first + index])) << (ban_bits * index);
      require_taken(set(bans), "a bound");
    }
    for (const uint32_t parameter : check.twin().images) {
      for (const uint64_t pixels : check.arguments().at(parameter).extent)
        require_taken(set(pixels), "a bound");
    }
  }

  void bind_shadows(const Twin& twin, const probe::ShadowArguments& shadows) {
    const auto bind = [&](auto... values) { (require_taken(set(values), "a shadow"), ...); };
    for (size_t object = 0; object < twin.bounded.size(); ++object) {
      if (twin.objects.at(object).space == MemorySpace::local) continue;
      const probe::BufferShadows& own = shadows.buffers[object];
      bind(handle_of(own.undefined), own.undefined_at, own.cells_at, own.cells_reach, own.footprint_at);
    }
    bind(handle_of(shadows.cells), shadows.generation);
    if (shadows.global_arena) {
      bind(handle_of(shadows.global_arena));
    } else {
      require_taken(next.clSetKernelArg(kernel_, index_++, shadows.arena_size, nullptr), "a shadow");
    }
    bind(shadows.arena_size);
  }

  void bind_ranges(std::vector<uint64_t> words) {
    cl_int status = CL_SUCCESS;
    ranges_ = owned(next.clCreateBuffer(program_->context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                        words.size() * sizeof(uint64_t), words.data(), &status),
                    next.clReleaseMemObject);
    require_taken(ranges_ ? set(ranges_.get()) : status, "the list of blocks");
  }

  std::shared_ptr<TwinProgram> program_;
  KernelExtras extras_;
  cl_kernel kernel_;
  cl_uint index_ = 0;
  Owned<cl_mem> ranges_;  // the driver keeps it for the launch
  std::unique_ptr<ClReport> report_;
};

// With a `refusal`, it prepares a smaller twin. A device's limits on groups, registers or parameters show
// only in that way: NVIDIA's driver, for one, launches larger groups than it admits to.
void prepare(const Command& command, cl_kernel kernel, probe::LaunchCheck& check,
             std::optional<TwinLaunch>& twin, const std::string& refusal) {
  try {
    KernelExtras extras = extras_of(kernel);
    TwinCompiler compiler(command.queue(), kernel);
    probe::KernelTwins& twins = extras.known->twins;
    auto built = std::static_pointer_cast<TwinProgram>(
        refusal.empty() ? check.plan(twins, compiler) : check.retreat(refusal, twins, compiler));
    if (built) twin.emplace(std::move(built), std::move(extras)).bind(*command.flight(), check);
  } catch (const std::exception& error) {
    const bool may_retreat = twin && refusal.empty();
    twin.reset();
    if (may_retreat) {
      prepare(command, kernel, check, twin, error.what());
    } else {
      check.give_up(error.what());
    }
  }
}

}  // namespace

cl_int launch_checked(Command& command, cl_kernel kernel, const std::function<cl_int(cl_kernel)>& issue) {
  ShadowCommands device(command);
  const auto owned_check = probe::LaunchCheck::of(*command.flight(), device);
  probe::LaunchCheck& check = *owned_check;
  cl_event* const event = command.ordering().event;
  std::optional<TwinLaunch> twin;
  guarded([&] {
    prepare(command, kernel, check, twin, "");
    check.begin();
  });
  while (twin) {
    const cl_int status = issue(twin->kernel());
    if (status == CL_SUCCESS) {
      guarded([&] { check.accept(twin->report_after(command.queue(), *event)); });
      return status;
    }
    // If the launch itself is at fault, the program gets the original's own error in the end.
    std::atomic_ref(*event).store(nullptr);
    twin.reset();
    guarded([&] {
      prepare(command, kernel, check, twin,
              "the driver refused to launch its checked form: " + error_name(status));
    });
  }
  const cl_int status = issue(kernel);
  if (status == CL_SUCCESS) guarded([&] { check.accept(nullptr); });
  return status;
}

}  // namespace kautopsy::opencl
