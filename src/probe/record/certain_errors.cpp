#include "probe/certain_errors.h"

#include <atomic>

namespace kautopsy::probe {
namespace {

std::atomic<uint64_t> certain_error_count;

}  // namespace

void note_certain_error() noexcept { ++certain_error_count; }

uint64_t certain_errors() noexcept { return certain_error_count; }

}  // namespace kautopsy::probe
