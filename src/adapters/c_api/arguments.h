// Checks what a caller of the C API passes, and turns it into the vocabulary.
#pragma once

#include <kautopsy/kautopsy.h>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>

#include "model/operator.h"

namespace kautopsy::probe::api {

// Becomes the call's status, and its last error.
struct Refusal : std::runtime_error {
  Refusal(kautopsy_status code, const std::string& message) : std::runtime_error(message), status(code) {}

  kautopsy_status status;
};

// From KAUTOPSY_ROLE_INPUT on.
inline constexpr std::array public_roles{Role::input, Role::output, Role::inout, Role::workspace,
                                         Role::parameter};

bool is_struct_size(size_t size, size_t least_size);

void require(bool condition, const char* message);
void require_at_most(uint64_t amount, uint64_t limit, const char* what);

void copy_struct(const void* given, void* own, size_t own_size, size_t least_size, const char* name);

// The struct as this release knows it. `least_size` covers the fields that it cannot do without.
template <class T>
T own_copy(const T* given, size_t least_size, const char* name) {
  T own{};
  copy_struct(given, &own, sizeof own, least_size, name);
  return own;
}

// Empty for NULL.
std::string text_from(const char* text, const char* what);
TaskKey key_from(const kautopsy_key& key);
// Its bytes are set only if the caller gave them.
Block block_from(const kautopsy_block* given);
Operator description_from(const kautopsy_task* given);
// That its tensors fit the address space, and their words its block.
void check_addresses(const Operator& task);

}  // namespace kautopsy::probe::api
