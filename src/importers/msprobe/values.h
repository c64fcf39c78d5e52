// The arguments and results of one of msprobe's entries, as a launch's tensors and arguments.
#pragma once

#include "base/json.h"
#include "importers/process_writer.h"

namespace kautopsy::importers {

class EntryValues {
 public:
  EntryValues(ProcessWriter& writer, const DumpFolder& folder, Launch& launch,
              std::vector<Parameter>& parameters)
      : writer_(writer), folder_(folder), launch_(launch), parameters_(parameters) {}

  // The items of a list or an object are named PREFIX.INDEX or PREFIX.KEY.
  void add_items(JsonValue values, const std::string& prefix, Role role);
  void add(JsonValue value, const std::string& name, Role role);

 private:
  bool has_room();
  void add_tensor(JsonValue value, Tensor tensor);
  void load(const Path& file, Tensor& tensor, Contents& contents, TensorHints& hints) const;
  void add_argument(JsonValue value, const std::string& name);
  bool add_numbers(std::span<const JsonValue> numbers, const std::string& name, std::string_view type);

  ProcessWriter& writer_;
  const DumpFolder& folder_;
  Launch& launch_;
  std::vector<Parameter>& parameters_;
  bool is_full_ = false;
};

}  // namespace kautopsy::importers
