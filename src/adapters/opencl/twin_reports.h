// The memory that twins report in. Each launch has its own, and a clean one serves again as it is.
//
// Where there is fine-grained shared memory, the host sees a report once its launch has ended, and no command
// is added. Elsewhere a read follows the launch; it waits for nothing else, and nothing waits for it.
#pragma once

#include <map>

#include "opencl/reducer_programs.h"
#include "probe/twins.h"

namespace kautopsy::opencl {

class ClReport : public probe::Report {
 public:
  virtual cl_int bind(cl_kernel kernel, cl_uint index) = 0;
  virtual void fetch_after(cl_command_queue queue, cl_event launch) = 0;

  bool has_footprints = false;

 protected:
  bool is_blank() const { return !has_footprints && probe::is_clean(bytes()); }
};

// Thread-safe. It keeps its context alive, and lives as long as that has twins or unread reports.
class ReportPool : public std::enable_shared_from_this<ReportPool> {
 public:
  static std::shared_ptr<ReportPool> of(cl_context context);

  explicit ReportPool(cl_context context);
  ReportPool(const ReportPool&) = delete;
  ReportPool& operator=(const ReportPool&) = delete;
  ~ReportPool();

  // Zeroed. Throws Uncheckable.
  std::unique_ptr<ClReport> take(size_t size, bool has_footprints);
  probe::ScratchPools& scratch() { return *scratch_; }

 private:
  class Shared;
  class Copied;

  struct Room {
    char* on_host = nullptr;
    cl_mem buffer = nullptr;  // unless the device writes to the host
  };

  Room new_shared_room(size_t capacity);
  Room new_copied_room(size_t capacity);
  void give_back(Room room, size_t capacity);

  cl_context context_;
  bool shares_memory_;
  probe::Mutex mutex_;
  std::map<size_t, std::vector<Room>> spare_;  // by capacity
  std::vector<void*> slabs_;
  std::shared_ptr<probe::ScratchPools> scratch_ = probe::new_scratch_pools();
};

}  // namespace kautopsy::opencl
