#include "probe/process/address_space.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>
#include <sstream>

#include "base/system.h"

namespace kautopsy::probe {
namespace {

using ProgramHeader = ElfW(Phdr);

std::string build_id_in(const ProgramHeader& notes, uint64_t bias) {
  const uint64_t alignment = notes.p_align == 8 ? 8 : 4;
  const auto aligned = [&](uint64_t size) { return (size + alignment - 1) & ~(alignment - 1); };
  for (uint64_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.p_memsz;) {
    const auto* note = pointer_to<const ElfW(Nhdr)>(bias + notes.p_vaddr + at);
    const uint64_t description = aligned(at + sizeof *note + note->n_namesz);
    if (description + note->n_descsz > notes.p_memsz) break;
    if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && std::memcmp(note + 1, "GNU", 4) == 0) {
      const std::span id(pointer_to<const uint8_t>(bias + notes.p_vaddr + description), note->n_descsz);
      return fmt::format("{:02x}", fmt::join(id, ""));
    }
    at = aligned(description + note->n_descsz);
  }
  return {};
}

struct Search {
  uint64_t address;
  std::optional<LoadedModule> found;
};

int match_module(dl_phdr_info* info, size_t /*size*/, void* data) {
  auto& search = *static_cast<Search*>(data);
  const std::span headers(info->dlpi_phdr, info->dlpi_phnum);
  if (std::ranges::none_of(headers, [&](const ProgramHeader& header) {
        return header.p_type == PT_LOAD &&
               search.address - (info->dlpi_addr + header.p_vaddr) < header.p_memsz;
      })) {
    return 0;
  }
  LoadedModule& module = search.found.emplace(LoadedModule{.path = info->dlpi_name, .bias = info->dlpi_addr});
  for (const ProgramHeader& header : headers) {
    if (header.p_type == PT_NOTE && module.build_id.empty())
      module.build_id = build_id_in(header, module.bias);
  }
  return 1;
}

}  // namespace

std::optional<LoadedModule> module_at(uint64_t address) {
  Search search{address};
  dl_iterate_phdr(match_module, &search);
  if (search.found && !search.found->path.starts_with('/')) {
    std::string& path = search.found->path;
    std::error_code error;
    const auto resolved = std::filesystem::canonical(path.empty() ? "/proc/self/exe" : path, error);
    if (!error) path = resolved;
  }
  return search.found;
}

std::string symbol_at(uint64_t address) {
  Dl_info info{};
  return dladdr(pointer_to<void>(address), &info) != 0 && info.dli_sname != nullptr ? info.dli_sname : "";
}

uint64_t unload_count() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        *static_cast<uint64_t*>(data) = info->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

size_t copy_memory(uint64_t address, void* destination, size_t size) {
  const iovec to{destination, size};
  const iovec from{pointer_to<void>(address), size};
  return std::max<ssize_t>(process_vm_readv(own_thread_id(), &to, 1, &from, 1, 0), 0);
}

Mappings::Mappings() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    fields.imbue(std::locale::classic());
    uint64_t start = 0;
    uint64_t end = 0;
    char dash = 0;
    std::string rights;
    if (fields >> std::hex >> start >> dash >> end >> rights && rights.size() >= 3) {
      ranges_.push_back({start, end, rights[0] == 'r', rights[2] == 'x'});
    }
  }
}

const Mappings::Range* Mappings::range_at(uint64_t address) const {
  const auto range = std::ranges::upper_bound(ranges_, address, {}, &Range::end);
  return range != ranges_.end() && range->start <= address ? &*range : nullptr;
}

bool Mappings::is_executable(uint64_t address) const {
  const Range* range = range_at(address);
  return range != nullptr && range->executable;
}

uint64_t Mappings::readable_bytes(uint64_t address) const {
  const Range* range = range_at(address);
  return range != nullptr && range->readable ? range->end - address : 0;
}

}  // namespace kautopsy::probe
