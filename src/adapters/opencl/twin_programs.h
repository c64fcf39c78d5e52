// Twins, as the user's own driver builds them.
#pragma once

#include "opencl/twin_reports.h"
#include "opencl/twin_trials.h"

namespace kautopsy::opencl {

// A twin's kernel is named after the user's, so that the code in which it faults or hangs tells whose it is.
constexpr std::string_view twin_name_prefix = "kautopsy_checked_";

// Thread-safe: each launch borrows a kernel object of its own, to set the arguments in.
class TwinProgram : public probe::BuiltTwin {
 public:
  TwinProgram(cl_context context, Owned<cl_program> program, std::string entry, TwinTrials trials)
      : context_(context),
        program_(std::move(program)),
        entry_(std::move(entry)),
        reports_(ReportPool::of(context)) {
    if (trials.compiles_at_launch()) trials_ = std::move(trials);
  }
  TwinProgram(const TwinProgram&) = delete;
  TwinProgram& operator=(const TwinProgram&) = delete;
  ~TwinProgram() override;

  // Throws Uncheckable.
  cl_kernel take_kernel();
  void give_back(cl_kernel kernel);

  bool needs_trial(const probe::LiveTask& launch) override;
  void try_launch(const probe::LiveTask& launch) override;

  cl_context context() const { return context_; }
  probe::ScratchPools& scratch() const override { return reports_->scratch(); }
  ReportPool& reports() const { return *reports_; }

 private:
  cl_context context_;
  Owned<cl_program> program_;
  std::string entry_;
  std::shared_ptr<ReportPool> reports_;
  std::optional<TwinTrials> trials_;
  probe::Mutex mutex_;
  std::vector<cl_kernel> idle_;
  std::vector<std::vector<uint64_t>> tried_sizes_;
};

class TwinCompiler : public probe::DriverCompiler {
 public:
  TwinCompiler(cl_command_queue queue, cl_kernel original) : queue_(queue), original_(original) {}

  store::CompilerTraits traits() override;
  std::vector<store::DriverMacro> macros(const std::vector<std::string>& names,
                                         const std::string& options) override;
  std::shared_ptr<probe::BuiltTwin> build(const Twin& twin, const std::string& source) override;

 private:
  cl_device_id device() const;
  cl_context context() const;

  cl_command_queue queue_;
  cl_kernel original_;
};

// Throws Uncheckable with the first error of the driver's log.
Owned<cl_program> build_own_program(cl_context context, cl_device_id device, const std::string& source,
                                    const std::string& options, std::string_view what);

}  // namespace kautopsy::opencl
