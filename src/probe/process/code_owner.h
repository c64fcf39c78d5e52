// Tells kernel code from host code. The thread says nothing about that: drivers run kernels on the
// program's threads, and the program's callbacks on their own.
#pragma once

#include <ucontext.h>

#include <set>
#include <string>
#include <vector>

#include "probe/process/address_space.h"
#include "probe/runtime.h"
#include "probe/threads.h"

namespace kautopsy::probe {

void add_runtime(const Runtime& runtime);

// Asks each runtime. The probe's own code counts as `entry`.
CodeIdentity identify(const LoadedModule& module, std::string_view symbol);

enum class Owner : uint8_t { program, driver, kernel, unknown };

struct StoppedCode {
  Owner owner = Owner::unknown;
  std::string kernel;              // if the code tells
  std::vector<uint64_t> stack;     // addresses inside instructions, innermost first
  std::set<uint64_t> stack_words;  // if they must include the addresses of the launch's buffers
};

// For a thread that is stopped in a signal handler, from any thread.
StoppedCode examine(const ucontext_t& context, const ThreadState& thread);

uint64_t program_counter(const ucontext_t& context);

Access access_of(const ucontext_t& context);

}  // namespace kautopsy::probe
