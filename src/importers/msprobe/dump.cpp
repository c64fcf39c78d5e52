#include <fmt/core.h>

#include "importers/formats/bounds.h"
#include "importers/formats/words.h"
#include "importers/msprobe/values.h"
#include "importers/readers.h"
#include "model/imported.h"
#include "model/operator_traits.h"
#include "store/operator_schema.h"

namespace kautopsy::importers {
namespace {

constexpr size_t max_shared_calls = 1 << 15;

std::optional<uint32_t> json_rank(JsonValue value) {
  const auto number = whole_number(value.text());
  return number && *number <= UINT32_MAX ? std::optional(static_cast<uint32_t>(*number)) : std::nullopt;
}

Peers peers_of(JsonValue entry, std::string_view type) {
  const JsonValue positional = entry["input_args"];
  const JsonValue named = entry["input_kwargs"];
  Peers peers{.group = clipped(named["group"]["value"].text())};
  for (const JsonValue arguments : {positional, named}) {
    for (const JsonValue argument : arguments) {
      for (const JsonValue member : argument["group_ranks"]) {
        peers.ranks.push_back(json_rank(member).value_or(0));
        peers.group += fmt::format("{},", peers.ranks.back());
      }
    }
  }
  const std::string_view family = exchange_family(type);
  if (family != "transfer" && family != "broadcast") return peers;
  const bool sends = type.find("send") != std::string_view::npos;
  const JsonValue by_name = named[sends ? "dst" : "src"];
  (sends ? peers.destination : peers.source) =
      json_rank((by_name.is(JsonValue::Kind::null) ? positional.at(1) : by_name)["value"]);
  return peers;
}

// Only the order of the keys tells in which order the entries ran, and many tools that rewrite JSON change
// it.
class KeyOrder {
 public:
  // msprobe writes it before the entries.
  void add_task() { (entries_ == 0 ? is_original_ : has_late_task_) = true; }

  void add_entry(JsonValue entry) {
    ++entries_;
    if (is_original_) return;
    is_sorted_ = is_sorted_ && last_name_ <= entry.key();
    last_name_ = entry.key();
    is_shuffled_ = is_shuffled_ || (entry.at(0).key() == "output" && entry["input_args"].has_items());
  }

  bool is_lost() const {
    constexpr uint64_t too_many_for_chance = 10;
    if (is_original_ || entries_ < 2) return false;
    return has_late_task_ ? is_sorted_ || is_shuffled_ : is_sorted_ && entries_ >= too_many_for_chance;
  }

 private:
  uint64_t entries_ = 0;
  bool is_original_ = false;
  bool has_late_task_ = false;
  bool is_sorted_ = true;
  bool is_shuffled_ = false;
  std::string last_name_;
};

class MsprobeReader {
 public:
  MsprobeReader(ProcessWriter& writer, Quotes& quotes) : writer_(writer), contexts_(writer, quotes) {}

  void read(const DumpFolder& folder) {
    contexts_.read(folder);
    const Path file = folder.path / folder.entries;
    const uint64_t earlier = writer_.launch_count();
    bool has_data = false;
    KeyOrder order;
    const auto on_setting = [&](JsonValue member) {
      has_data = has_data || (member.key() == "data" && member.is(JsonValue::Kind::object));
      if (member.key() == "task") order.add_task();
      if (member.key() == "framework" && !stream_) stream_ = writer_.define_stream(clipped(member.text()), 0);
    };
    try {
      TextInput input(file, &writer_.progress());
      read_json_members(input, on_setting, "data", [&](JsonValue entry) {
        order.add_entry(entry);
        add_entry(folder, entry);
      });
      if (!has_data) throw InputError("it has no object \"data\", so it is no dump.json of msprobe");
      if (writer_.launch_count() == earlier) throw InputError("it has no entries");
    } catch (const InputError& error) {
      const uint64_t kept = writer_.launch_count() - earlier;
      writer_.complain(
          file,
          error.what() + (kept > 0 ? fmt::format("; the first {} of its entries are imported", kept) : ""));
    }
    if (order.is_lost())
      writer_.complain(file,
                       "its keys were sorted or shuffled, which has lost the order in which the entries ran");
  }

 private:
  void add_entry(const DumpFolder& folder, JsonValue entry) {
    Launch launch{.task = {.name = clipped(entry.key()), .step = folder.step}};
    if (!entry.is(JsonValue::Kind::object)) {
      writer_.complain(folder.path / folder.entries, "the entry is no object, and is left out",
                       launch.task.name);
      return;
    }
    const EntryName name = parse_entry_name(entry.key()).value_or(EntryName{.type = entry.key()});
    EntryContexts::Context context =
        contexts_.of(entry.key(), name.is_module ? std::optional(name.module) : std::nullopt);
    launch.type = clipped(name.type);
    launch.module = std::move(context.module);
    launch.phase = context.is_in_optimizer ? Phase::optimizer : name.phase;
    launch.is_module = name.is_module;
    if (name.kind == "Distributed" && !exchange_family(name.type).empty())
      launch.peers = peers_of(entry, name.type);

    Operator call{.phase = launch.phase};
    add_values(entry, name, EntryValues(writer_, folder, launch, call.parameters), launch);
    // The device's flag stays set, so only the first entry of a step that has it can be the cause.
    if (entry["is_nan"].text() == "true" && std::exchange(flagged_folder_, &folder) != &folder)
      launch.overflows.emplace_back("msprobe's nan_check flagged it");

    if (!stream_) stream_ = writer_.define_stream("an unknown framework", 0);
    launch.needs = {stream_, shared_call(std::move(call), launch)};
    launch.task.stream = stream_->key();
    launch.task.operator_id = launch.needs.back()->key();
    if (context.stack) launch.task.stack = launch.needs.emplace_back(context.stack)->key();
    writer_.add(launch);
  }

  static void add_values(JsonValue entry, const EntryName& name, EntryValues values, Launch& launch) {
    if (name.has_parameter_gradients) {
      launch.lacks_inputs = true;
      values.add_items(entry, "output", Role::output);
      return;
    }
    bool has_inputs = false;
    for (const std::string_view key : {"input_args", "input", "input_kwargs"}) {
      has_inputs = has_inputs || !entry[key].is(JsonValue::Kind::null);
      values.add_items(entry[key], "input", Role::input);
    }
    launch.lacks_inputs = launch.lacks_inputs || !has_inputs;
    values.add_items(entry["parameters"], "parameters", Role::parameter);
    if (const JsonValue output = entry["output"]; output.is(JsonValue::Kind::object)) {
      values.add(output, "output.0", Role::output);
    } else {
      values.add_items(output, "output", Role::output);
    }
  }

  // Most entries have the names and shapes of an earlier one.
  store::DefinitionRef shared_call(Operator call, const Launch& launch) {
    call.tensors.reserve(launch.tensors.size());
    for (const Tensor& tensor : launch.tensors)
      call.tensors.push_back({tensor.name, tensor.role, tensor.dtype, tensor.shape});
    if (calls_.size() >= max_shared_calls) calls_.clear();
    store::DefinitionRef& known = calls_[store::encode(call)];
    if (!known) known = writer_.define(std::move(call));
    return known;
  }

  ProcessWriter& writer_;
  EntryContexts contexts_;
  store::DefinitionRef stream_;
  std::unordered_map<std::string, store::DefinitionRef> calls_;
  const DumpFolder* flagged_folder_ = nullptr;
};

}  // namespace

void read_msprobe_dump(const DumpProcess& process, ProcessWriter& writer, Quotes& quotes) {
  MsprobeReader reader(writer, quotes);
  for (const DumpFolder& folder : process.folders) reader.read(folder);
}

}  // namespace kautopsy::importers
