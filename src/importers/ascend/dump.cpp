#include <fmt/format.h>

#include "config/values.h"
#include "importers/ascend/exception_dumps.h"
#include "importers/ascend/listing.h"
#include "importers/ascend/opdebug.h"
#include "importers/formats/tensor_files.h"
#include "importers/formats/words.h"
#include "importers/readers.h"
#include "model/operator_traits.h"
#include "store/operator_schema.h"

namespace kautopsy::importers {
namespace {

// A plain Gather, Scatter or ReduceSum is no collective.
bool is_collective_type(std::string_view type) {
  const std::string word = plain_word(type);
  return !exchange_family(type).empty() && (word.starts_with("hcom") || word.starts_with("hccl") ||
                                            is_among(word, {"allreduce", "allgather", "reducescatter",
                                                            "alltoall", "broadcast", "send", "receive"}));
}

std::string records_text(const AscendFile& file) {
  std::vector<std::string> texts;
  for (const AscendTensor& output : file.outputs) {
    try {
      for (const OverflowRecord& record : parse_overflow_records(output.bytes))
        texts.push_back(record.text());
    } catch (const InputError& error) {
      texts.emplace_back(error.what());
    }
  }
  return fmt::to_string(fmt::join(texts, "; "));
}

// Nothing tells their shape.
StoredTensor bare_elements(std::string_view bytes, const ElementType& type) {
  if (type.dtype == DType::unknown)
    throw InputError("it has no header, and its name gives no type of number");
  return {bytes, type, {bytes.size() * 8 / type.bits}};
}

class AscendReader {
 public:
  explicit AscendReader(ProcessWriter& writer) : writer_(writer) {}

  void add(ListedExecution& listed) {
    const Execution& execution = listed.execution;
    const DumpFolder& folder = *listed.folder;
    Launch launch{.task = {.name = execution.name, .step = folder.step},
                  .type = execution.type,
                  .overflows = std::move(listed.overflows)};
    launch.level = OperatorLevel::device;
    Operator description{.level = OperatorLevel::device,
                         .type = execution.type,
                         .task_key = {folder.device, execution.stream.value_or(0), execution.task,
                                      execution.context, execution.thread}};
    if (listed.binary.empty() || !add_binary(folder.path / listed.binary, launch, description)) {
      add_other_tensors(listed, launch);
      if (launch.tensors.empty() && launch.overflows.empty()) return;
    }
    launch.lacks_inputs = std::ranges::count(launch.tensors, Role::input, &Tensor::role) == 0;
    if (is_collective_type(execution.type)) launch.peers.emplace();
    if (execution.timestamp != UINT64_MAX) {
      if (!start_time_) start_time_ = execution.timestamp;
      constexpr uint64_t nanoseconds_in_tick = 1000;
      launch.task.time_ns =
          (execution.timestamp - std::min(*start_time_, execution.timestamp)) * nanoseconds_in_tick;
    }
    describe(launch, std::move(description));
    writer_.add(launch);
  }

  void add(LoggedFault fault) {
    if (fault.dump.empty()) {
      writer_.add_fault(std::move(fault), nullptr);
      return;
    }
    Launch launch = read_exception_dump(fault, sink_for(fault.dump, fault.kernel));
    describe(launch,
             {.level = OperatorLevel::device,
              .task_key = {fault.device.value_or(0), fault.stream.value_or(0), fault.task.value_or(0)},
              .kernel = fault.kernel});
    writer_.add_fault(std::move(fault), &launch);
  }

 private:
  void describe(Launch& launch, Operator description) {
    const TaskKey key = description.task_key;
    description.name = launch.task.name;
    for (const Tensor& tensor : launch.tensors)
      description.tensors.push_back(
          {tensor.name, tensor.role, tensor.dtype, tensor.shape, {}, tensor.layout});
    store::DefinitionRef& stream = streams_[{key.device, key.stream}];
    if (!stream) stream = writer_.define_stream(fmt::format("device {}", key.device), key.stream);
    launch.needs = {stream, writer_.define(std::move(description))};
    launch.task.stream = stream->key();
    launch.task.operator_id = launch.needs.back()->key();
  }

  TensorSink sink_for(const Path& file, const std::string& op) {
    return {[this](const StoredTensor& tensor) { return writer_.save(tensor); },
            [this, file, op](std::string_view cause) { writer_.complain(file, cause, op); }};
  }

  bool add_binary(const Path& path, Launch& launch, Operator& description) {
    try {
      const MappedFile mapped(path);
      const AscendFile file = parse_ascend_file(mapped.bytes());
      if (!file.op_name.empty()) launch.task.name = file.op_name;
      description.originals = file.originals;
      if (launch.type == opdebug_type) description.text = records_text(file);
      add_binary_tensors(file, sink_for(path, launch.task.name), launch);
      writer_.progress().advance(mapped.bytes().size());
      return true;
    } catch (const InputError& error) {
      writer_.complain(path, error.what());
      return false;
    }
  }

  // An array says more than a row.
  void add_other_tensors(ListedExecution& listed, Launch& launch) {
    std::map<Slot, TensorHints> hints;
    for (const auto& [slot, array] : listed.arrays) {
      const auto& [name, file] = array;
      const Path path = listed.folder->path / name;
      try {
        const MappedFile mapped(path);
        const bool is_bare = file.content == FileName::Content::elements;
        const ElementType type = element_type_named(file.dtype);
        const StoredTensor stored =
            is_bare ? bare_elements(mapped.bytes(), type) : parse_npy(mapped.bytes(), type.dtype);
        SavedTensor saved = writer_.save(stored);
        writer_.progress().advance(mapped.bytes().size());
        // msprobe has taken four axes to be in logical order already.
        hints[slot] = {saved.first, !is_plain_format(file.format) && (is_bare || stored.shape.size() > 4)};
        listed.rows[slot] = {Tensor{slot.name(), slot.role, stored.type.dtype, stored.shape, {}, file.format},
                             std::move(saved.contents)};
      } catch (const InputError& error) {
        writer_.complain(path, error.what(), launch.task.name);
      }
    }
    for (auto& [slot, row] : listed.rows)
      launch.add(std::move(row.first), std::move(row.second), hints[slot]);
  }

  ProcessWriter& writer_;
  std::map<std::pair<uint32_t, uint64_t>, store::DefinitionRef> streams_;
  std::optional<uint64_t> start_time_;
};

}  // namespace

void read_ascend_dump(const DumpProcess& process, ProcessWriter& writer) {
  AscendReader reader(writer);
  // Each model has a folder of its own for a step.
  for (auto folder = process.folders.begin(); folder != process.folders.end();) {
    std::vector<ListedExecution> step;
    for (const auto number = folder->step; folder != process.folders.end() && folder->step == number;
         ++folder)
      std::ranges::move(list_executions(*folder, writer), std::back_inserter(step));
    std::ranges::stable_sort(step, {}, [](const ListedExecution& one) { return one.execution.timestamp; });
    for (ListedExecution& listed : step) {
      reader.add(listed);
      writer.progress().advance(0);
    }
  }
  for (const LoggedFault& fault : process.faults) reader.add(fault);
}

}  // namespace kautopsy::importers
