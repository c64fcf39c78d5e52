// The names of Ascend's dump files: TYPE.NAME.TASK[.STREAM].TIMESTAMP[.TASKTYPE.CONTEXT.THREAD[.N]].
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/progress_line.h"
#include "importers/formats/dump_files.h"
#include "model/tensor.h"

namespace kautopsy::importers {

// One execution of an operator.
struct Execution {
  std::string type;
  std::string name;
  uint64_t task = 0;
  std::optional<uint64_t> stream;
  uint64_t timestamp = 0;
  std::optional<uint32_t> context;
  std::optional<uint32_t> thread;
};

// An input or output of an execution.
struct Slot {
  Role role = Role::input;
  uint64_t index = 0;

  std::string name() const { return (role == Role::output ? "output." : "input.") + std::to_string(index); }
  auto operator<=>(const Slot&) const = default;
};

struct FileName {
  enum class Content : uint8_t {
    binary,
    table,
    array,      // the name goes on with .input.N[.FORMAT[.DTYPE]].npy
    elements,   // the same without .npy, and without a header
    reference,  // NAME.OUTPUT.TIMESTAMP.npy, from the framework that the model came from
  };

  Execution execution;
  Content content = Content::binary;
  // Of a file with one tensor.
  Slot slot;
  std::string format;
  std::string dtype;
};

std::optional<FileName> parse_file_name(std::string_view name);

// Whether it looks like what replaces a name that is too long.
bool may_be_shortened(std::string_view name);

// mapping.csv, whose short names a spreadsheet may have rounded.
class NameMapping {
 public:
  NameMapping() = default;
  NameMapping(const Path& file, ProgressLine& progress);

  // Empty if it has none, or several that may be meant.
  std::string original_of(const std::string& name) const;

 private:
  std::map<std::string, std::string> originals_;
  std::vector<std::pair<double, std::string>> rounded_;
};

}  // namespace kautopsy::importers
