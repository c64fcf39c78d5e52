#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

namespace kautopsy::opencl {

// Wraps a C function pointer in another that runs Wrapper::call(function, arguments...). Nothing is
// allocated and no argument changes, so it does not matter how often the result is called, or if at all.
template <class Wrapper, class Function>
class Trampolines;

template <class Wrapper, class Result, class... Arguments>
class Trampolines<Wrapper, Result (*)(Arguments...)> {
 public:
  using Function = Result (*)(Arguments...);

  // Gives `function` itself if it is null, or once there are too many different ones.
  static Function wrap(Function function) {
    static constexpr auto wrappers = make_wrappers(std::make_index_sequence<Wrapper::capacity>());
    for (size_t index = 0; function != nullptr && index < targets.size(); ++index) {
      Function found = nullptr;
      if (targets.at(index).compare_exchange_strong(found, function) || found == function)
        return wrappers.at(index);
    }
    return function;
  }

 private:
  template <size_t Index>
  static Result call(Arguments... arguments) {
    return Wrapper::call(targets[Index].load(), arguments...);
  }

  template <size_t... Indices>
  static constexpr std::array<Function, sizeof...(Indices)> make_wrappers(
      std::index_sequence<Indices...> /*all*/) {
    return {call<Indices>...};
  }

  static inline std::array<std::atomic<Function>, Wrapper::capacity> targets{};
};

template <class Wrapper, class Function>
Function wrap_with(Function function) {
  return Trampolines<Wrapper, Function>::wrap(function);
}

}  // namespace kautopsy::opencl
