#pragma once

#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "probe/process/mutex.h"
#include "probe/process/per_process.h"

namespace kautopsy::probe {

// Hands out fresh objects that reuse the memory of old ones, and that of the vectors in `Lists`.
// Allocating all of it anew was a third of the cost of recording a launch.
template <class T, auto... Lists>
class Pool {
 public:
  Pool() { spares_.reserve(max_spares); }

  static std::shared_ptr<T> make() {
    Pool& pool = PerProcess<Pool>::get();
    T* object = pool.take();
    return {object != nullptr ? object : new T, [](T* used) { give_back(used); }};
  }

 private:
  static constexpr size_t max_spares = 1024;

  T* take() {
    const std::lock_guard lock(mutex_);
    if (spares_.empty()) return nullptr;
    T* object = spares_.back();
    spares_.pop_back();
    return object;
  }

  bool keep(T* object) {
    const std::lock_guard lock(mutex_);
    if (spares_.size() == max_spares) return false;
    spares_.push_back(object);
    return true;
  }

  static void give_back(T* object) {
    std::tuple lists{std::move(object->*Lists)...};  // NOLINT(misc-const-correctness): unless there are none
    std::destroy_at(object);
    new (object) T;
    std::apply([&](auto&... list) { ((list.clear(), (object->*Lists).swap(list)), ...); }, lists);
    Pool* pool = PerProcess<Pool>::peek();
    if (pool == nullptr || !pool->keep(object)) delete object;
  }

  Mutex mutex_;
  std::vector<T*> spares_;
};

}  // namespace kautopsy::probe
