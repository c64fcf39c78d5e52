#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "probe/process/address_space.h"
#include "probe/process/unwinder.h"
#include "probe/runtime.h"
#include "probe/threads.h"

namespace kautopsy::probe {

// Host stacks as raw addresses, each defined once. Symbols are looked up outside the process.
class Stacks {
 public:
  // The caller's stack, from the frame that called the runtime.
  Ref<Stack> current();
  Ref<Stack> from_addresses(std::span<const uint64_t> addresses);
  // After a library has gone, the same addresses can mean other code.
  void forget_unloaded_code();

 private:
  Ref<Stack> describe(std::span<void* const> return_addresses);
  void add_frame(Defined<Stack>& stack, uint64_t address, const std::optional<LoadedModule>& module);

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Unwinder unwinder_;
  Mutex mutex_;
  uint64_t unloads_ = 0;
  std::unordered_map<std::string, Ref<Stack>, Hash, std::equal_to<>> known_;
  std::map<std::pair<std::string, std::string>, Ref<Module>> modules_;
};

}  // namespace kautopsy::probe
