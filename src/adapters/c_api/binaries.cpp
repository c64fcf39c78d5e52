#include "c_api/binaries.h"

#include <fmt/core.h>

#include <system_error>
#include <unordered_map>

#include "c_api/arguments.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/switches.h"

namespace kautopsy::probe::api {
namespace {

constexpr uint64_t max_binary_size = 256 * mebibyte;

struct Binaries {
  std::mutex mutex;
  std::unordered_map<Id, store::BlobRef> by_id;
};

store::BlobRef find_binary(Id binary) {
  auto& binaries = PerProcess<Binaries>::get();
  const std::lock_guard lock(binaries.mutex);
  const auto found = binaries.by_id.find(binary);
  return found != binaries.by_id.end() ? found->second : nullptr;
}

}  // namespace

Id add_binary(std::string_view code) {
  require_at_most(code.size(), max_binary_size, "the binary's size");
  auto blob = std::make_shared<const store::Blob>(std::string(code));
  auto& binaries = PerProcess<Binaries>::get();
  const std::lock_guard lock(binaries.mutex);
  return binaries.by_id.emplace(next_id(), std::move(blob)).first->first;
}

void require_binary(Id binary) {
  if (!find_binary(binary))
    throw Refusal(KAUTOPSY_ERROR_UNKNOWN_HANDLE, fmt::format("there is no binary {}", binary));
}

void remove_binary(Id binary) {
  require_binary(binary);
  auto& binaries = PerProcess<Binaries>::get();
  const std::lock_guard lock(binaries.mutex);
  binaries.by_id.erase(binary);
}

void save_binary(Id binary, ReportedFault& fault) {
  const store::BlobRef blob = find_binary(binary);
  const auto& folder = process_folder();
  if (!blob || !folder) {
    fault.binary_problem = "the runtime had removed it";
    return;
  }
  try {
    const store::BlobFolder blobs(folder->findings());
    if (!std::filesystem::exists(blobs.path_of(blob->hash))) {
      if (!spend_disk(blob->bytes.size())) {
        fault.binary_problem = "--disk-budget is used up";
        return;
      }
      blobs.write(*blob);
    }
    fault.binary = blob->hash;
  } catch (const std::system_error& error) {
    fault.binary_problem = error.code().message();
    lose(error);
  }
}

}  // namespace kautopsy::probe::api
