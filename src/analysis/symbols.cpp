#include "analysis/symbols.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "store/import_schema.h"
#include "store/segment.h"

namespace kautopsy::analysis {
namespace {

template <class T>
using Malloced = std::unique_ptr<T, decltype(&std::free)>;

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

std::string demangled(const char* symbol) {
  if (symbol == nullptr || !std::string_view(symbol).starts_with("_Z")) return text_or_empty(symbol);
  const Malloced<char> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

uint64_t number_of(Dwarf_Die& die, unsigned attribute) {
  Dwarf_Attribute storage;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, attribute, &storage), &value);
  return value;
}

std::string in_unit_folder(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return {};
  Dwarf_Attribute storage;
  const store::Path folder = text_or_empty(dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &storage)));
  return (folder / file).lexically_normal();
}

// Where an inlined function was called from.
Frame call_site(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return {};
  return {.file = in_unit_folder(unit,
                                 dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), nullptr, nullptr)),
          .line = static_cast<uint32_t>(number_of(inlined, DW_AT_call_line))};
}

std::vector<Frame> frames_in(Dwarf_Die& unit, Dwarf_Addr address) {
  Dwarf_Line* line = dwarf_getsrc_die(&unit, address);
  int number = 0;
  if (line == nullptr || dwarf_lineno(line, &number) != 0) return {};
  std::vector<Frame> frames{{.file = in_unit_folder(unit, dwarf_linesrc(line, nullptr, nullptr)),
                             .line = static_cast<uint32_t>(number)}};

  Dwarf_Die* lexical = nullptr;
  const int lexical_count = dwarf_getscopes(&unit, address, &lexical);
  const Malloced<Dwarf_Die> lexical_owner(lexical, std::free);
  // Lexical scopes tell where an inlined function was written, and physical ones where it was called.
  Dwarf_Die* physical = nullptr;
  const int count = lexical_count > 0 ? dwarf_getscopes_die(lexical, &physical) : 0;
  const Malloced<Dwarf_Die> physical_owner(physical, std::free);
  for (Dwarf_Die& scope : std::span(physical, std::max(count, 0))) {
    const int tag = dwarf_tag(&scope);
    if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram) continue;
    frames.back().function = text_or_empty(dwarf_diename(&scope));
    if (tag == DW_TAG_subprogram) break;
    frames.push_back(call_site(unit, scope));
  }
  return frames;
}

std::string key_of(const Module& module) { return module.build_id.empty() ? module.path : module.build_id; }

}  // namespace

class Symbols::Binary {
 public:
  explicit Binary(const Module& module)
      : session_(dwfl_begin(&callbacks), dwfl_end), wants_lines_(!is_library_path(module.path)) {
    std::error_code ignored;
    if (!session_ || !std::filesystem::is_regular_file(module.path, ignored)) return;
    module_ = dwfl_report_elf(session_.get(), "", module.path.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (module_ != nullptr && build_id() != module.build_id) module_ = nullptr;
  }

  std::vector<Frame> resolve(uint64_t address) const {
    if (module_ == nullptr) return {};
    std::vector<Frame> frames;
    Dwarf_Addr bias = 0;
    // Searching the units works without .debug_aranges, which Clang leaves out.
    for (Dwarf_Die* unit = nullptr;
         wants_lines_ && frames.empty() && (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) > 0) frames = frames_in(*unit, address - bias);
    }
    if (frames.empty()) frames.emplace_back();
    GElf_Sym symbol{};
    GElf_Off inside = 0;
    const char* name = dwfl_module_addrinfo(module_, address, &inside, &symbol, nullptr, nullptr, nullptr);
    if (frames.back().function.empty() && inside < symbol.st_size) frames.back().function = demangled(name);
    return frames;
  }

 private:
  std::string build_id() const {
    Dwarf_Addr bias = 0;
    dwfl_module_getelf(module_, &bias);
    const unsigned char* bits = nullptr;
    GElf_Addr address = 0;
    const int size = dwfl_module_build_id(module_, &bits, &address);
    return fmt::format("{:02x}", fmt::join(std::span(bits, std::max(size, 0)), ""));
  }

  // A library's separate debug file takes long to load, and holds no line of the user's.
  static int find_debug_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                             const char* file, const char* link, GElf_Word checksum, char** found) {
    if (file != nullptr && is_library_path(file)) return -1;
    return dwfl_standard_find_debuginfo(module, data, name, base, file, link, checksum, found);
  }

  static constexpr Dwfl_Callbacks callbacks{.find_elf = dwfl_build_id_find_elf,
                                            .find_debuginfo = find_debug_file,
                                            .section_address = dwfl_offline_section_address};
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
  Dwfl_Module* module_ = nullptr;
  bool wants_lines_;
};

// libdw would otherwise send build ids to a server, and wait for it.
Symbols::Symbols() { unsetenv("DEBUGINFOD_URLS"); }

Symbols::Symbols(const store::RunDirectory& run) : Symbols() {
  for (const store::Path& file : run.symbols_files()) {
    store::Segment segment(file);
    for (store::SavedSymbol& saved : segment.all<store::SavedSymbol>())
      resolved_.emplace(std::pair(saved.build_id, saved.offset), std::move(saved.frames));
    for (store::QuotedLine& quoted : segment.all<store::QuotedLine>())
      quoted_.emplace(std::pair(quoted.file, quoted.line), std::move(quoted.text));
  }
}

Symbols::~Symbols() = default;

const std::vector<Frame>& Symbols::resolve(const Module& module, uint64_t offset) {
  const auto [entry, is_new] = resolved_.try_emplace({key_of(module), offset});
  if (is_new) {
    std::unique_ptr<Binary>& binary = binaries_[key_of(module)];
    if (!binary) binary = std::make_unique<Binary>(module);
    entry->second = binary->resolve(offset);
  }
  return entry->second;
}

std::string Symbols::quoted_line(const std::string& file, uint32_t line) const {
  const auto found = quoted_.find({file, line});
  return found != quoted_.end() ? found->second : "";
}

void Symbols::save(const store::Path& file) const {
  store::Batch batch;
  for (const auto& [key, frames] : resolved_) {
    if (!frames.empty()) batch.add(store::SavedSymbol{key.first, key.second, frames});
  }
  if (!batch.bytes().empty()) batch.save(file);
}

bool is_library_path(std::string_view path) {
  constexpr auto roots =
      std::to_array<std::string_view>({"/usr/lib", "/lib/", "/lib64/", "/usr/include/", "/usr/local/include/",
                                       "/usr/local/lib", "/usr/local/cuda"});
  constexpr auto parts = std::to_array<std::string_view>(
      {"/site-packages/", "/dist-packages/", "/lib/python3", "/include/c++/", "/CL/opencl.hpp", "/CL/cl2.hpp",
       "/CL/cl.hpp", "/targets/x86_64-linux/", "/include/cuda_runtime.h"});
  return std::ranges::any_of(roots, [&](std::string_view root) { return path.starts_with(root); }) ||
         std::ranges::any_of(
             parts, [&](std::string_view part) { return path.find(part) != std::string_view::npos; });
}

}  // namespace kautopsy::analysis
