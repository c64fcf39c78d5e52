#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "config/suppressions.h"
#include "model/audit.h"
#include "model/endings.h"
#include "model/fate.h"
#include "model/passes.h"
#include "model/violation.h"
#include "store/catalog.h"
#include "store/counters.h"
#include "store/run_directory.h"

namespace kautopsy::analysis {

// What one process has recorded so far. Its findings are read at once, its journal only on request.
class Recording {
 public:
  explicit Recording(store::ProcessFolder where);

  // Whether it is a finding. A signal is one only once the program has died of it.
  bool stands(const Incident& incident) const;
  uint64_t counter(store::Counter which) const { return counters_.get(which).value_or(0); }
  bool is_alive() const { return is_alive_; }
  bool has_exited() const { return counter(store::Counter::exited) != 0; }
  bool had_exited_by(uint64_t time_ns) const {
    return has_exited() && process->start_ns + (counter(store::Counter::exit_us) * 1000) <= time_ns;
  }

  // Oldest first, one in memory at a time.
  void for_each_journal_segment(const std::function<void(store::Segment&)>& visit);
  using SegmentVisitor = std::function<void(store::Segment&, const store::Path&)>;
  void for_each_inspection_segment(const SegmentVisitor& visit);

  store::ProcessFolder folder;
  std::shared_ptr<const Process> process;
  store::Catalog catalog;
  std::vector<Incident> incidents;
  std::map<Id, Evidence> evidence;
  std::map<Id, ReportedFault> reports;
  std::map<Id, LoggedFault> logged_faults;
  std::map<Id, Violation> violations;
  std::map<Id, Fate> fates;
  std::map<Id, Rerun> reruns;
  std::map<Id, OperatorException> exceptions;
  std::map<Id, AuditFacts> audits;
  std::optional<AuditTotals> audit_totals;
  std::map<uint32_t, TrainedParameter> parameters;
  std::map<uint32_t, Replica> replicas;
  std::vector<FatalException> fatal_exceptions;
  std::vector<Dismissal> dismissals;
  std::optional<Passes> passes;
  Suppressions suppressions;
  std::optional<Whereabouts> whereabouts;  // the last
  std::multimap<Id, Consequence> consequences;
  std::vector<Unchecked> unchecked;
  std::set<std::string> damage;

 private:
  void for_each_segment(const store::Path& path, store::Counter first, store::Counter end,
                        const SegmentVisitor& visit);
  void add_findings(store::Segment& segment);

  store::Counters counters_;
  bool is_alive_;
  std::set<Id> survived_;
};

}  // namespace kautopsy::analysis
