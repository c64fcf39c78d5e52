#include "importers/ascend/exception_dumps.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "importers/formats/regex.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

constexpr size_t max_tensors_of_fault = 256;

std::optional<int64_t> seconds_of(const std::string& time) {
  std::tm parts{};
  return strptime(time.c_str(), "%Y-%m-%d %H:%M:%S", &parts) != nullptr ? std::optional(timegm(&parts))
                                                                        : std::nullopt;
}

// The smaller, the likelier; nothing if they are of different tasks.
std::optional<int64_t> distance_between(const LoggedFault& dump, const LoggedFault& fault) {
  // A large dump takes a while, and the same ids come again when the program is run again.
  constexpr int64_t most_seconds = 600;
  if (!fault.task || (dump.device && fault.device && dump.device != fault.device)) return std::nullopt;
  const bool is_same = dump.task == fault.task && (!dump.stream || dump.stream == fault.stream);
  // No manual says which of the two numbers in the name is the stream.
  const bool is_swapped = dump.task == fault.stream && dump.stream == fault.task;
  const auto dumped = seconds_of(dump.time);
  const auto logged = seconds_of(fault.time);
  const int64_t seconds = dumped && logged ? std::abs(*dumped - *logged) : most_seconds;
  if ((!is_same && !is_swapped) || seconds > most_seconds) return std::nullopt;
  return seconds + (is_same ? 0 : most_seconds + 1);
}

// Null if there is none, or a tie.
template <class Fault, class Distance>
Fault* nearest_of(std::span<Fault> candidates, const Distance& distance_to) {
  Fault* nearest = nullptr;
  int64_t least = INT64_MAX;
  for (Fault& candidate : candidates) {
    const std::optional<int64_t> distance = distance_to(candidate);
    if (!distance || *distance > least) continue;
    nearest = *distance < least ? &candidate : nullptr;
    least = *distance;
  }
  return nearest;
}

// The brief dump has the tensors' bytes, but not their shapes.
void give_one_axis(AscendTensor& tensor) {
  const ElementType type = element_type_named(tensor.type);
  if (!tensor.shape.empty() || type.dtype == DType::unknown || tensor.size * 8 <= type.bits) return;
  tensor.shape = {tensor.size * 8 / type.bits};
  tensor.format = "ND";
}

}  // namespace

std::optional<LoggedFault> fault_of_dump(const Path& file) {
  static const Regex plain_name(R"(^exception_info\.(\d{1,10})\.(\d{1,10})\.(\d+)(?:\.\d+)*$)");
  static const Regex local_time(R"(^(20\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})$)");
  const std::string name = file.filename();
  const Path above = file.parent_path().parent_path();
  const auto device = whole_number(file.parent_path().filename().native());
  LoggedFault fault{.dump = file};
  if (device && *device <= UINT32_MAX && above.filename() == Path(exception_folder).filename())
    fault.device = *device;
  if (const auto parts = plain_name.find(name)) {
    fault.stream = whole_number((*parts)[1]);
    fault.task = whole_number((*parts)[2]);
    if (const auto time = local_time.find((*parts)[3])) {
      const Regex::Match& at = *time;
      fault.time = fmt::format("{}-{}-{} {}:{}:{}.{}", at[1], at[2], at[3], at[4], at[5], at[6], at[7]);
    }
    return fault;
  }
  if (!fault.device || !above.native().ends_with(exception_folder)) return std::nullopt;
  const auto ordinary = parse_file_name(name);
  if (!ordinary || ordinary->content != FileName::Content::binary) return std::nullopt;
  fault.stream = ordinary->execution.stream;
  fault.task = ordinary->execution.task;
  return fault;
}

std::vector<LoggedFault> join_dumps(std::span<const LoggedFault> dumps, std::span<LoggedFault> faults) {
  std::vector<LoggedFault> alone;
  for (const LoggedFault& dump : dumps) {
    LoggedFault* fault =
        nearest_of(faults, [&](const LoggedFault& one) { return distance_between(dump, one); });
    if (fault != nullptr &&
        nearest_of(dumps, [&](const LoggedFault& one) { return distance_between(one, *fault); }) == &dump) {
      fault->dump = dump.dump;
      if (!fault->device) fault->device = dump.device;
    } else {
      alone.push_back(dump);
    }
  }
  return alone;
}

Launch read_exception_dump(LoggedFault& fault, const TensorSink& sink) {
  Launch launch{.task = {.name = fault.kernel}, .level = OperatorLevel::device};
  try {
    const MappedFile mapped(fault.dump);
    AscendFile file = parse_ascend_file(mapped.bytes());
    if (launch.task.name.empty()) launch.task.name = file.op_name;
    std::ranges::for_each(file.inputs, give_one_axis);
    std::ranges::for_each(file.outputs, give_one_axis);
    add_binary_tensors(file, sink, launch);
    if (!file.workspaces.empty()) {
      const StoredTensor bytes{file.workspaces, element_type_named("UINT8"), {file.workspaces.size()}};
      launch.add({"workspace", Role::workspace, DType::uint8, bytes.shape}, sink.save(bytes).contents);
    }
  } catch (const InputError& error) {
    sink.complain(error.what());
  }
  if (launch.task.name.empty()) launch.task.name = Path(fault.dump).filename();
  fault.tensors = launch.tensors;
  fault.tensors.resize(std::min(fault.tensors.size(), max_tensors_of_fault));
  return launch;
}

}  // namespace kautopsy::importers
