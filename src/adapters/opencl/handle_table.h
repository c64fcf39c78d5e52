#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "opencl/layer.h"
#include "probe/threads.h"

namespace kautopsy::opencl {

// Our state for each handle that the program holds. The table counts the program's references itself,
// since the driver's count includes the driver's own. States are destroyed outside its lock.
template <class Handle, class State>
class HandleTable {
 public:
  using StateRef = std::shared_ptr<State>;

  static HandleTable& get() { return probe::PerProcess<HandleTable>::get(); }

  void add(Handle handle, StateRef state) {
    Entry entry{std::move(state), 1};
    const std::lock_guard lock(mutex_);
    if (spare_node_) {
      spare_node_.key() = handle;
      auto inserted = entries_.insert(std::move(spare_node_));
      spare_node_ = std::move(inserted.node);
      std::swap(inserted.position->second, entry);
    } else {
      std::swap(entries_[handle], entry);
    }
  }

  StateRef find(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(handle);
    return entry == entries_.end() ? nullptr : entry->second.state;
  }

  // Runs `action` on the state under the table's lock, so it must not call the driver. False if there is
  // none.
  template <class Action>
  bool visit(Handle handle, const Action& action) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(handle);
    if (entry != entries_.end()) action(*entry->second.state);
    return entry != entries_.end();
  }

  void retain(Handle handle) {
    const std::lock_guard lock(mutex_);
    if (const auto entry = entries_.find(handle); entry != entries_.end()) ++entry->second.references;
  }

  // Returns the state if that was the last reference. Call it before the driver can reuse the handle.
  StateRef release(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(handle);
    if (entry == entries_.end() || --entry->second.references > 0) return nullptr;
    spare_node_ = entries_.extract(entry);
    return std::move(spare_node_.mapped().state);
  }

  // Hooks for a clRetain... and a clRelease... entry.
  template <auto Entry>
  static cl_int CL_API_CALL retain_hook(Handle handle) {
    const cl_int status = (next.*Entry)(handle);
    if (status == CL_SUCCESS) guarded([&] { get().retain(handle); });
    return status;
  }

  template <auto Entry>
  static cl_int CL_API_CALL release_hook(Handle handle) {
    guarded([&] { get().release(handle); });
    return (next.*Entry)(handle);
  }

 private:
  struct Entry {
    StateRef state;
    uint64_t references = 0;
  };

  probe::Mutex mutex_;
  std::unordered_map<Handle, Entry> entries_;
  typename std::unordered_map<Handle, Entry>::node_type spare_node_;  // many handles live for one launch
};

// A hook for an entry that returns a new handle: it calls `Adopt` on each one.
template <auto Entry, auto Adopt>
constexpr auto creation_hook =
    []<class Handle, class... Arguments>(Handle (*cl_icd_dispatch::*)(Arguments...)) {
      return +[](Arguments... arguments) {
        Handle handle = (next.*Entry)(arguments...);
        if (handle != nullptr) guarded([&] { Adopt(handle); });
        return handle;
      };
    }(Entry);

}  // namespace kautopsy::opencl
