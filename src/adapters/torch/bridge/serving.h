#pragma once

#include <ATen/ATen.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <utility>

#include "bridge.h"

namespace kautopsy::pytorch::bridge {

// Surrounds operators of our own, which autograd, autocast and the program's dispatch modes must not see.
class Serving {
 public:
  Serving() : was_serving_(std::exchange(is_serving, true)) {}
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;
  ~Serving() { is_serving = was_serving_; }

 private:
  bool was_serving_;
  at::AutoDispatchBelowADInplaceOrView below_autograd_;
  c10::impl::ExcludeDispatchKeyGuard unseen_{
      c10::autocast_dispatch_keyset | c10::python_ks |
      c10::DispatchKeySet({c10::DispatchKey::Tracer, c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
                           c10::DispatchKey::FuncTorchDynamicLayerBackMode})};
};

// Null, or what went wrong. The text lasts until the next call.
template <class Action>
const char* problem_of(const Action& action) {
  static thread_local std::string problem;
  try {
    const Serving serving;
    action();
    return nullptr;
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const c10::Error*>(&error);
    problem = own != nullptr ? own->what_without_backtrace() : error.what();
    return problem.erase(problem.find_last_not_of('\n') + 1).c_str();
  }
}

// Takes another reference.
inline at::Tensor tensor_at(void* impl) {
  return at::Tensor(c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(
      static_cast<c10::TensorImpl*>(impl)));
}

}  // namespace kautopsy::pytorch::bridge
