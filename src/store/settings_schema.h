// What can change a process's numbers from outside its code, under the rules of schema.h. Types 90 to 99 are
// its.
#pragma once

#include "store/schema.h"

namespace kautopsy::store {

// Such as a version, a variable, a seed or a numeric switch. A later one of the same name replaces it.
struct Setting {
  std::string name;
  std::string value;  // empty if it is not set
};

struct Settings {
  std::vector<Setting> all;
};

template <>
struct Schema<Setting> : Fields<0, &Setting::name, &Setting::value> {};
template <>
struct Schema<Settings> : Fields<90, &Settings::all> {};

}  // namespace kautopsy::store
