#include "c_api/library/errors.h"

#include <array>
#include <string_view>

namespace kautopsy::library {
namespace {

// No allocation, since it must also tell of a lack of memory, and no destructor, for calls during exit.
thread_local std::array<char, 1024> last_error;

}  // namespace

void set_error(const char* message) noexcept {
  last_error[std::string_view(message).copy(last_error.data(), last_error.size() - 1)] = '\0';
}

}  // namespace kautopsy::library

const char* kautopsy_last_error() { return kautopsy::library::last_error.data(); }

const char* kautopsy_status_name(kautopsy_status status) {
  switch (status) {
    case KAUTOPSY_OK: return "KAUTOPSY_OK";
    case KAUTOPSY_ERROR_INVALID_ARGUMENT: return "KAUTOPSY_ERROR_INVALID_ARGUMENT";
    case KAUTOPSY_ERROR_LIMIT: return "KAUTOPSY_ERROR_LIMIT";
    case KAUTOPSY_ERROR_UNKNOWN_TASK: return "KAUTOPSY_ERROR_UNKNOWN_TASK";
    case KAUTOPSY_ERROR_UNKNOWN_HANDLE: return "KAUTOPSY_ERROR_UNKNOWN_HANDLE";
    case KAUTOPSY_ERROR_KEY_IN_USE: return "KAUTOPSY_ERROR_KEY_IN_USE";
    case KAUTOPSY_ERROR_OUT_OF_ORDER: return "KAUTOPSY_ERROR_OUT_OF_ORDER";
    case KAUTOPSY_ERROR_NOT_RECORDING: return "KAUTOPSY_ERROR_NOT_RECORDING";
    case KAUTOPSY_ERROR_CONFIG: return "KAUTOPSY_ERROR_CONFIG";
    case KAUTOPSY_ERROR_OUT_OF_MEMORY: return "KAUTOPSY_ERROR_OUT_OF_MEMORY";
    case KAUTOPSY_ERROR_SYSTEM: return "KAUTOPSY_ERROR_SYSTEM";
    default: return "an unknown status";
  }
}
