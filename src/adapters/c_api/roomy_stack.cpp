#include "c_api/roomy_stack.h"

#include <ucontext.h>

#include <array>
#include <exception>
#include <memory>

#include "base/sizes.h"

namespace kautopsy::probe::api {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// They would lose track of the stack.
void on_roomy_stack(const std::function<void()>& action) { action(); }

#else

namespace {

struct Excursion {
  const std::function<void()>* action = nullptr;
  std::exception_ptr error;
  ucontext_t there{};
  ucontext_t back{};
};

// makecontext() passes no pointers.
thread_local Excursion* starting_excursion;

void make_excursion() {
  Excursion& excursion = *starting_excursion;
  try {
    (*excursion.action)();
  } catch (...) {
    excursion.error = std::current_exception();
  }
}

}  // namespace

void on_roomy_stack(const std::function<void()>& action) {
  // The program's signal handlers may run on it too.
  const auto stack = std::make_unique_for_overwrite<std::array<char, 512 * kibibyte> >();
  const auto excursion = std::make_unique<Excursion>();
  excursion->action = &action;
  getcontext(&excursion->there);
  excursion->there.uc_stack = {.ss_sp = stack->data(), .ss_size = stack->size()};
  excursion->there.uc_link = &excursion->back;
  makecontext(&excursion->there, make_excursion, 0);
  starting_excursion = excursion.get();
  swapcontext(&excursion->back, &excursion->there);
  if (excursion->error) std::rethrow_exception(excursion->error);
}

#endif

}  // namespace kautopsy::probe::api
