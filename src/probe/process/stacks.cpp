#include "probe/process/stacks.h"

#include <array>
#include <utility>

#include "probe/process/code_owner.h"
#include "probe/process/python_frames.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_native_frames = 48;
constexpr size_t max_known_stacks = 4096;

}  // namespace

Ref<Stack> Stacks::current() {
  std::array<void*, max_native_frames> buffer;  // NOLINT(*-member-init): filled below, on every launch
  const std::span addresses(buffer.data(), unwinder_.unwind(buffer));
  std::string_view key(reinterpret_cast<const char*>(addresses.data()), addresses.size_bytes());
  std::string longer_key;
  if (python_interpreter_address() != 0) {
    visit_python_frames([&longer_key](std::string_view file, uint32_t line, std::string_view function) {
      longer_key.append(file).append(reinterpret_cast<const char*>(&line), sizeof line).append(function);
    });
    key = longer_key.append(key);
  }
  {
    const std::lock_guard lock(mutex_);
    if (known_.size() >= max_known_stacks) known_.clear();
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
  }
  Ref<Stack> stack = describe(addresses);
  const std::lock_guard lock(mutex_);
  return known_.emplace(key, std::move(stack)).first->second;
}

void Stacks::forget_unloaded_code() {
  const uint64_t unloads = unload_count();
  const std::lock_guard lock(mutex_);
  if (std::exchange(unloads_, unloads) != unloads) known_.clear();
}

Ref<Stack> Stacks::describe(std::span<void* const> return_addresses) {
  std::vector<Frame> interpreted;
  visit_python_frames([&](std::string_view file, uint32_t line, std::string_view function) {
    interpreted.push_back({.file = std::string(file), .line = line, .function = std::string(function)});
  });
  const auto interpreter = interpreted.empty() ? std::nullopt : module_at(python_interpreter_address());

  auto stack = std::make_shared<Defined<Stack>>(Stack{.id = next_id()});
  for (void* return_address : return_addresses) {
    const uint64_t address = reinterpret_cast<uint64_t>(return_address) - 1;
    const auto module = module_at(address);
    if (module && stack->frames.empty() && identify(*module, "").role == CodeRole::entry) continue;
    if (module && interpreter && module->path == interpreter->path) break;
    add_frame(*stack, address, module);
  }
  stack->frames.insert(stack->frames.end(), interpreted.begin(), interpreted.end());
  return stack;
}

Ref<Stack> Stacks::from_addresses(std::span<const uint64_t> addresses) {
  auto stack = std::make_shared<Defined<Stack>>(Stack{.id = next_id()});
  for (const uint64_t address : addresses) add_frame(*stack, address, module_at(address));
  return stack;
}

void Stacks::add_frame(Defined<Stack>& stack, uint64_t address, const std::optional<LoadedModule>& module) {
  if (!module) {
    stack.frames.push_back({.offset = address});
    return;
  }
  const std::lock_guard lock(mutex_);
  Ref<Module>& known = modules_[{module->path, module->build_id}];
  if (!known) known = std::make_shared<Defined<Module>>(Module{next_id(), module->path, module->build_id});
  if (!stack.needed<Defined<Module>>(known->id)) stack.refer_to(known);
  stack.frames.push_back({.module = known->id, .offset = address - module->bias});
}

}  // namespace kautopsy::probe
