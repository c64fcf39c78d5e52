// The watched process: its settings, its clock, its code, and where it says that it is.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "probe/runtime.h"

namespace kautopsy::probe {

// Read from the environment once, before the program can change it or its folder.
const Config& process_config();
// For a recording that the program starts itself. Call it before attach().
void set_process_config(Config config);
std::vector<const Runtime*> attached_runtimes();

Id next_id();

uint64_t elapsed_ns();

// Writes a line to standard error without the C library's buffers or locks.
void say(std::string_view message) noexcept;

struct LoadedModule {
  std::string path;
  std::string build_id;
  uint64_t bias = 0;  // run-time address less ELF address
};

std::optional<LoadedModule> module_at(uint64_t address);

// Reads memory that may be unmapped, or backed by a file that has shrunk. Returns how much there was.
size_t copy_memory(uint64_t address, void* destination, size_t size);

template <class T>
T* pointer_to(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): addresses are our data
}

// An address in the interpreter's code, or 0.
uint64_t python_interpreter_address();

// The step is that of all threads, and marks the launches of every API.
// For a runtime that counts steps by itself. It has no effect once the program has set one.
void suggest_step(uint64_t step);
void set_step(uint64_t step);

// Ranges are the calling thread's.
void push_range(std::string_view name);
void pop_range();

// A framework's operator launches kernels through another API. The rest is how the adapter of that API learns
// whose they are. All of it is about the calling thread.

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
