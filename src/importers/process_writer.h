// Writes one process of an imported run.
#pragma once

#include <memory>

#include "importers/launch.h"
#include "importers/nonfinite_tracker.h"
#include "importers/survey.h"
#include "store/counters.h"
#include "store/journal.h"
#include "store/run_directory.h"

namespace kautopsy::importers {

class ProcessWriter {
 public:
  ProcessWriter(const store::RunDirectory& run, const DumpProcess& process, Path root,
                ProgressLine& progress);

  // The folder that no name or link may finding out of.
  const Path& root() const { return root_; }
  ProgressLine& progress() const { return progress_; }
  NonfiniteTracker& tracker() { return tracker_; }
  uint64_t launch_count() const { return launch_count_; }
  const std::vector<Unchecked>& problems() const { return problems_; }

  template <class T>
  store::DefinitionRef define(T value, std::vector<store::DefinitionRef> needs = {}) {
    value.id = ++last_id_;
    auto defined = std::make_shared<store::Defined<T>>(std::move(value));
    defined->needs = std::move(needs);
    return defined;
  }
  store::DefinitionRef define_stream(std::string device, uint64_t number);

  SavedTensor save(const StoredTensor& tensor) const { return save_tensor(tensor, tensors_, progress_); }
  void complain(const Path& file, std::string_view cause, std::string op = {});

  // Numbers it, and takes its tensors.
  void add(Launch& launch);
  // `failed` is null unless there is a dump. Its outputs are unfinished, so they are not judged.
  void add_fault(LoggedFault fault, Launch* failed);
  void end_launches() {
    inspections_.reset();
    failures_.reset();
  }
  // Once the findings of all processes have their times.
  void finish();

 private:
  struct Fault {
    LoggedFault facts;
    std::vector<store::DefinitionRef> task;  // one, or none
  };

  void assign_number(Launch& launch);
  void write_tensors(Launch& launch);
  void write_faults(store::Journal& findings);

  std::string_view api_;
  Path root_;
  ProgressLine& progress_;
  Process process_;
  store::ProcessFolder folder_;
  store::CounterWriter counters_;
  store::TensorFolder tensors_;
  std::unique_ptr<store::Journal> inspections_;
  NonfiniteTracker tracker_;
  std::vector<Fault> faults_;
  std::unique_ptr<store::Journal> failures_;
  Id last_id_ = 0;
  uint64_t launch_count_ = 0;
  std::vector<Unchecked> problems_;
  uint64_t unlisted_problems_ = 0;
};

}  // namespace kautopsy::importers
