#pragma once

#include <unordered_map>

#include "analysis/program_source.h"
#include "analysis/recording.h"
#include "analysis/symbols.h"
#include "analysis/views.h"
#include "store/blobs.h"
#include "store/catalog.h"

namespace kautopsy::analysis {

// Makes views from the records of one process. What a damaged run lacks is left empty.
class Resolver {
 public:
  Resolver(const store::Catalog& catalog, store::BlobFolder blobs, std::shared_ptr<const Process> process,
           Symbols& symbols)
      : catalog_(catalog), blobs_(std::move(blobs)), process_(std::move(process)), symbols_(symbols) {}
  Resolver(const store::Catalog& catalog, store::BlobFolder blobs, const Recording& recording,
           Symbols& symbols)
      : Resolver(catalog, std::move(blobs), recording.process, symbols) {
    passes_ = recording.passes;
  }

  TaskView task(Task task, Progress progress);
  std::optional<TaskView> task(const TaskState& state);
  // Never null.
  CallSiteRef origin(Id stack);
  std::shared_ptr<const AllocationView> allocation(Id id);

 private:
  void add_locations(const Frame& frame, std::vector<Location>& stack);
  std::shared_ptr<const Operator> operation(Id id);
  std::shared_ptr<const ProgramSource> source(Id program);

  const store::Catalog& catalog_;
  store::BlobFolder blobs_;
  std::shared_ptr<const Process> process_;
  std::optional<Passes> passes_;
  Symbols& symbols_;
  std::unordered_map<Id, CallSiteRef> origins_;
  std::unordered_map<Id, std::shared_ptr<const AllocationView>> allocations_;
  std::unordered_map<Id, std::shared_ptr<const ProgramSource>> sources_;
};

// Whether it is a file of a source's size that is older than the run.
bool is_source_unchanged(const std::string& path, uint64_t run_start_ns);

// Reads the program's texts. One that is damaged is left empty.
ProgramView program_view(Program program, const store::BlobFolder& blobs,
                         const std::function<void(const std::string&)>& on_damage);

}  // namespace kautopsy::analysis
