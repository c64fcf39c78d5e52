// What a program that watches itself adds to a run, under the rules of schema.h. It has the type numbers 100
// to 109.
#pragma once

#include "store/schema.h"

namespace kautopsy::store {

constexpr const char* watchers_variable = "KAUTOPSY_WATCHERS";

// The processes in whose blocks this one was started. Its findings are part of their verdicts.
struct Watchers {
  std::string pids;  // with spaces between
};

template <>
struct Schema<Watchers> : Fields<100, &Watchers::pids> {};

}  // namespace kautopsy::store
