#include "probe/process/code_owner.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace kautopsy::probe {
namespace {

constexpr size_t max_frames = 48;
constexpr uint64_t stack_scan_bytes = 16 * mebibyte;

#ifdef __x86_64__
uint64_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }
#elif defined(__aarch64__)
uint64_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.sp; }
#endif

// Kernels, drivers and programs all call these, so a frame in one says nothing of whose it is.
bool is_common_library(const LoadedModule& module) {
  const std::string name = std::filesystem::path(module.path).filename();
  constexpr auto prefixes =
      std::to_array<std::string_view>({"libc.so", "libm.so", "libmvec.so", "libpthread.so", "libgcc_s.so",
                                       "libstdc++.so", "ld-linux", "linux-vdso"});
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

std::vector<uint64_t> unwind(const ucontext_t& context, const Mappings& mappings) {
  std::vector<uint64_t> stack{program_counter(context)};
  ucontext_t copy = context;
  unw_cursor_t cursor;
  if (!mappings.is_executable(stack.front()) ||
      unw_init_local2(&cursor, reinterpret_cast<unw_context_t*>(&copy), UNW_INIT_SIGNAL_FRAME) != 0) {
    return stack;
  }
  // Kernels have no unwind tables, and guessing past one would read wild addresses.
  const auto has_tables = [](uint64_t address) {
    const auto module = module_at(address);
    return module && identify(*module, symbol_at(address)).role != CodeRole::kernel;
  };
  while (stack.size() < max_frames && has_tables(stack.back()) && unw_step(&cursor) > 0) {
    unw_word_t address = 0;
    if (unw_get_reg(&cursor, UNW_REG_IP, &address) != 0 || !mappings.is_executable(address - 1)) break;
    stack.push_back(address - 1);
  }
  return stack;
}

// Innermost first.
std::vector<uint64_t> words_on_stack(const ucontext_t& context, const Mappings& mappings) {
  const uint64_t start = stack_pointer(context) & ~uint64_t{7};
  std::vector<uint64_t> words(std::min(mappings.readable_bytes(start), stack_scan_bytes) / sizeof(uint64_t));
  words.resize(copy_memory(start, words.data(), words.size() * sizeof(uint64_t)) / sizeof(uint64_t));
  return words;
}

// Whether the nearest return address on the stack, common libraries aside, leads into a driver.
bool was_called_by_driver(const ucontext_t& context, const Mappings& mappings) {
  for (const uint64_t word : words_on_stack(context, mappings)) {
    const auto module = mappings.is_executable(word) ? module_at(word) : std::nullopt;
    if (module && !is_common_library(*module)) return identify(*module, "").role == CodeRole::driver;
  }
  return false;
}

// Code in no library is a kernel that the driver compiled into memory, or the work of the program's own
// compiler.
Owner owner_of_generated_code(uint64_t address, const ucontext_t& context, const ThreadState& thread,
                              const Mappings& mappings) {
  if (thread.belongs_to_program && thread.runtime_depth == 0) return Owner::program;
  const bool is_code = mappings.is_executable(address);
  if (was_called_by_driver(context, mappings)) return is_code ? Owner::kernel : Owner::unknown;
  // A frame that overflowed the stack, or one that was overwritten, hides its caller.
  const bool may_run_kernels = thread.prepared_for_kernels || thread.runtime_depth > 0;
  if (is_code && may_run_kernels && mappings.readable_bytes(stack_pointer(context)) == 0)
    return Owner::kernel;
  return may_run_kernels ? Owner::unknown : Owner::program;
}

}  // namespace

CodeIdentity identify(const LoadedModule& module, std::string_view symbol) {
  const auto probe_address = reinterpret_cast<uint64_t>(&is_common_library);
  if (const auto probe = module_at(probe_address); probe && probe->path == module.path)
    return {CodeRole::entry};
  for (const Runtime* runtime : attached_runtimes()) {
    CodeIdentity identity = runtime->identify(module.path, symbol);
    if (identity.role != CodeRole::other) return identity;
  }
  return {};
}

StoppedCode examine(const ucontext_t& context, const ThreadState& thread) {
  const Mappings mappings;
  StoppedCode code{.owner = Owner::program, .stack = unwind(context, mappings)};
  if (thread.callback_depth > 0) return code;
  for (const uint64_t address : code.stack) {
    const auto module = module_at(address);
    if (!module) {
      code.owner = owner_of_generated_code(address, context, thread, mappings);
      break;
    }
    if (is_common_library(*module)) continue;
    CodeIdentity identity = identify(*module, symbol_at(address));
    if (identity.role == CodeRole::kernel) {
      // A frame larger than the scan hides what its caller put there.
      const bool sees_whole_stack = mappings.readable_bytes(stack_pointer(context)) <= stack_scan_bytes;
      const auto words = identity.has_arguments_on_stack && sees_whole_stack
                             ? words_on_stack(context, mappings)
                             : std::vector<uint64_t>();
      return {Owner::kernel, std::move(identity.kernel), code.stack, {words.begin(), words.end()}};
    }
    // Go further out from the driver's code: a kernel calls it for printf.
    if (identity.role != CodeRole::driver) break;
    code.owner = Owner::driver;
  }
  return code;
}

#ifdef __x86_64__
uint64_t program_counter(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }

Access access_of(const ucontext_t& context) {
  constexpr greg_t page_fault = 14;
  constexpr greg_t write_bit = 2;
  constexpr greg_t fetch_bit = 16;
  if (context.uc_mcontext.gregs[REG_TRAPNO] != page_fault) return Access::unknown;
  const greg_t error = context.uc_mcontext.gregs[REG_ERR];
  if ((error & fetch_bit) != 0) return Access::execute;
  return (error & write_bit) != 0 ? Access::write : Access::read;
}
#elif defined(__aarch64__)
uint64_t program_counter(const ucontext_t& context) { return context.uc_mcontext.pc; }

Access access_of(const ucontext_t& /*context*/) { return Access::unknown; }
#endif

}  // namespace kautopsy::probe
