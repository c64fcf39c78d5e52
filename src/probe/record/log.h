#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

#include "config/config.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "store/counters.h"
#include "store/journal.h"
#include "store/run_directory.h"

namespace kautopsy::probe {

// This process's folder in the run. Thread-safe. What cannot be written is counted, never thrown.
class Log {
 public:
  explicit Log(const Config& config);

  void define(const store::DefinitionRef& definition) {
    write(journal_, [&](store::Journal& journal) { journal.define(definition); });
  }

  // Into the journal that ages.
  template <class T>
  void append(const T& record, std::span<const store::DefinitionRef> needs = {}) {
    write(journal_, [&](store::Journal& journal) { journal.append(record, needs); });
  }

  // Among the findings, which stay for good.
  template <class T>
  bool keep(const T& record, std::span<const store::DefinitionRef> needs = {}) {
    return write(findings_, [&](store::Journal& journal) { journal.append(record, needs); });
  }

  // Among the inspections, which stay too, within --disk-budget.
  void add_inspection(const Inspection& inspection, std::span<const store::DefinitionRef> needs);

  // Unless the process has one.
  void assume_rank(uint32_t rank);
  // Those that were planned and are not concluded, for a process that is killed.
  void count_open_inspections(int change);

  void set(store::Counter counter, uint64_t value);
  void count_lost_error() { set(store::Counter::lost_errors, ++lost_errors_); }
  void lose(const std::exception& error) noexcept;

  // Rises whenever the journal starts a segment.
  uint64_t segment_count() const { return segment_count_; }

  // Nothing if the folder could not be made.
  const std::optional<store::ProcessFolder>& folder() const { return folder_; }

 private:
  struct Sink {
    Mutex mutex;
    std::optional<store::Journal> journal;
    uint32_t skip = 0;  // records to drop before the disk is tried again
  };

  template <class Action>
  bool write(Sink& sink, const Action& action) {
    const std::lock_guard lock(sink.mutex);
    if (!sink.journal || sink.skip > 0) {
      sink.skip -= sink.skip > 0 ? 1 : 0;
      set(store::Counter::lost_records, ++lost_);
      return false;
    }
    try {
      action(*sink.journal);
      return true;
    } catch (const std::exception& error) {
      lose(error);
      if (&sink != &findings_) sink.skip = 1000;
      return false;
    }
  }

  void open(const Config& config);
  store::Journal::RangeListener range_into(store::Counter first, store::Counter end);

  Process process_;
  std::optional<store::ProcessFolder> folder_;
  std::optional<store::CounterWriter> counters_;
  Sink journal_;
  Sink findings_;
  Sink inspections_;
  std::once_flag inspections_opened_;
  Mutex open_mutex_;
  uint64_t open_inspections_ = 0;
  std::atomic<uint64_t> segment_count_ = 0;
  std::atomic<uint64_t> lost_ = 0;
  std::atomic<uint64_t> lost_errors_ = 0;
  std::atomic<bool> loss_announced_ = false;
};

}  // namespace kautopsy::probe
