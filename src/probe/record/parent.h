// A framework's operator launches kernels through another API. This is how the adapter of that API learns
// whose they are. All of it is about the calling thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "probe/runtime.h"

namespace kautopsy::probe {

// The part of an allocation that holds a tensor's storage.
struct TensorBlock {
  std::string name;
  uint64_t start = 0;
  uint64_t size = 0;
};

// The operator that is running.
class Parent {
 public:
  Parent() = default;
  Parent(const Parent&) = delete;
  Parent& operator=(const Parent&) = delete;
  virtual ~Parent() = default;

  virtual std::string_view op() const = 0;
  // Where the program called it; null if that is not known.
  virtual Ref<Stack> stack() const = 0;
  virtual std::optional<TensorBlock> block_at(uint64_t address) const = 0;
};

// Null while no operator runs.
void set_parent(const Parent* parent) noexcept;
const Parent* current_parent() noexcept;

// Surrounds what one adapter gives a device for its own purposes, so that no other records it.
class OwnWork {
 public:
  OwnWork() noexcept;
  OwnWork(const OwnWork&) = delete;
  OwnWork& operator=(const OwnWork&) = delete;
  ~OwnWork();

  static bool is_under_way() noexcept;
};

}  // namespace kautopsy::probe
