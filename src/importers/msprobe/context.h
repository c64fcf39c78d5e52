// Where msprobe's entries were called: stack.json and construct.json.
#pragma once

#include <map>
#include <unordered_map>

#include "base/json.h"
#include "importers/process_writer.h"

namespace kautopsy::importers {

// The text of each line that a stack names.
using Quotes = std::map<std::pair<std::string, uint32_t>, std::string>;

// For one process, whose steps mostly have the same stacks.
class EntryContexts {
 public:
  struct Context {
    store::DefinitionRef stack;  // null if nothing is known
    std::optional<std::string> module;
    bool is_in_optimizer = false;
  };

  EntryContexts(ProcessWriter& writer, Quotes& quotes);

  // Forgets the entries of the folder before.
  void read(const DumpFolder& folder);
  // A module's own entry has its path in its name.
  Context of(std::string_view entry, std::optional<std::string_view> own_module);

 private:
  // Indices, of which 0 is for none.
  struct Known {
    uint32_t frames = 0;
    uint32_t module = 0;
    bool is_in_optimizer = false;
  };

  void add_stack(JsonValue member);
  void add_parent(JsonValue member);
  uint32_t frames_index(JsonValue frames);
  uint32_t module_index(std::string_view path);
  Known facts_of(std::string_view entry) const;
  Known& known(std::string_view entry) { return entries_[std::hash<std::string_view>()(entry)]; }

  ProcessWriter& writer_;
  Quotes& quotes_;
  // By the hash of the name, since a million names would take five times the memory.
  std::unordered_map<size_t, Known> entries_;
  std::unordered_map<std::string, uint32_t> frames_indices_;
  std::vector<std::vector<Frame>> frames_;
  std::unordered_map<std::string, uint32_t> module_indices_;
  std::vector<std::optional<std::string>> modules_;
  std::unordered_map<uint64_t, store::DefinitionRef> stacks_;
};

}  // namespace kautopsy::importers
