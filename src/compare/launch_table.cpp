#include "compare/launch_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <unordered_map>

#include "analysis/inspections.h"
#include "analysis/watched.h"
#include "compare/quantised.h"
#include "config/config.h"
#include "model/imported.h"
#include "model/module_calls.h"
#include "numeric/widen.h"
#include "store/blobs.h"

namespace kautopsy::analysis::comparing {
namespace {

// Whether an argument only says where or how a result is kept.
bool is_incidental(std::string_view parameter, std::string_view text) {
  constexpr std::string_view names =
      " async_op copy cudnn_enable cudnn_enabled device dtype generator group half_to_float inplace "
      "input_dtype layout memory_format non_blocking pin_memory requires_grad shape size timeout ";
  const std::string name(parameter.substr(parameter.rfind('.') + 1));
  if (names.find(' ' + name + ' ') != std::string_view::npos) return true;
  // Dumps have them by position.
  return std::ranges::any_of(std::array{"torch.", "mindspore.", "cuda", "npu", "cpu", "an object"},
                             [&](const char* start) { return text.starts_with(start); });
}

uint64_t key_of(std::string_view text) { return Key().add(text).value(); }

uint64_t hashed_key(DType dtype, std::string_view hash) {
  return Key().add(static_cast<uint64_t>(dtype)).add(hash).value();
}

Key moments_key(const Value& value) {
  Key key;
  key.add(static_cast<uint64_t>(value.dtype)).add(value.count);
  key.add(static_cast<uint64_t>(value.specials[0] + value.specials[1] + value.specials[2]));
  for (const double moment : {value.min, value.max, value.mean})
    key.add(std::bit_cast<uint64_t>(moment + 0.0));
  return key;
}

bool is_scalar(const ArgumentView& view, bool is_call) {
  const bool is_text = view.argument.kind == ArgumentKind::text;
  if (!is_text && view.argument.kind != ArgumentKind::value) return false;
  return !is_call ||
         !is_incidental(view.parameter.name, is_text ? std::string_view(view.argument.bytes) : "");
}

std::optional<EntryName> entry_name_of(const TaskView& view) {
  return view.api == msprobe_api ? parse_entry_name(view.op) : std::nullopt;
}

uint64_t line_key(const std::optional<Location>& line) {
  if (!line || line->line == 0) return 0;
  return Key().add(std::string_view(line->file).substr(line->file.rfind('/') + 1)).add(line->line).value();
}

uint64_t code_key(const TaskView& view) {
  const std::vector<Location>& stack = view.site().stack;
  return view.is_framework() && !stack.empty() ? line_key(stack.front()) : 0;
}

uint64_t pattern_key(const TaskView& view, NameMap& names) {
  Key key;
  // Each of msprobe's entries has a number of its own in its name.
  if (const auto entry = entry_name_of(view)) {
    key.add(entry->kind).add(entry->type).add(entry->module).add(static_cast<uint64_t>(entry->phase));
    key.add(entry->has_parameter_gradients ? 1 : 0).add(names.operator_in_b(view.op).value_or(""));
  } else {
    key.add(view.op);
  }
  key.add(view.program).add(view.device).add(line_key(view.site().own_line)).add(code_key(view));
  if (const auto& module = view.module()) key.add(*module);
  const Operator& operation = *view.operation;
  key.add(static_cast<uint64_t>(operation.phase)).add(operation.type).add(operation.originals);
  for (const Tensor& tensor : view.tensors)
    key.add(tensor.name)
        .add(tensor.shape)
        .add((static_cast<uint64_t>(tensor.dtype) << 8) + static_cast<uint64_t>(tensor.role));
  for (const ArgumentView& argument : view.arguments) {
    const Parameter& parameter = argument.parameter;
    key.add(parameter.name)
        .add(static_cast<uint64_t>(parameter.dtype))
        .add(static_cast<uint64_t>(argument.argument.kind));
    if (argument.argument.kind == ArgumentKind::text) key.add(is_scalar(argument, true) ? 1 : 0);
  }
  return key.value();
}

uint64_t program_key(const Program* program) {
  if (program == nullptr) return 0;
  Key key;
  for (const Unit& unit : program->units) {
    key.add(unit.blob).add(unit.options);
    for (const Header& header : unit.headers) key.add(header.blob);
  }
  return key.value();
}

Index item_in(std::string_view name) {
  Index item = none;
  if (const size_t bracket = name.rfind('['); bracket != std::string_view::npos)
    std::from_chars(name.data() + bracket + 1, name.data() + name.size(), item);
  return item;
}

void add_slots(const TaskView& view, LaunchPattern& pattern) {
  const bool has_lists = pattern.own_name.starts_with("foreach_") || pattern.own_name.starts_with("fused_");
  // A barrier's tensor only names the device, and nothing has written it.
  if (pattern.kind == Kind::collective && pattern.own_name.ends_with("barrier")) return;
  Both<Key> shapes;
  for (const bool is_output : {false, true}) {
    for (Index index = 0; index < view.tensors.size(); ++index) {
      const Tensor& tensor = view.tensors[index];
      const bool is_updated = tensor.role == Role::inout;
      if (tensor.role == Role::workspace || (!is_updated && is_output != (tensor.role == Role::output)))
        continue;
      Slot slot{.name = tensor.name,
                .tensor = index,
                .item = has_lists ? item_in(tensor.name) : none,
                .is_output = is_output,
                .is_weight = tensor.role == Role::parameter || tensor.name.ends_with("weight") ||
                             tensor.name.ends_with("bias"),
                .is_updated = is_updated,
                .dtype = tensor.dtype,
                .shape = tensor.shape};
      for (const uint64_t length : tensor.shape) slot.count *= length;
      shapes.at(is_output ? 1 : 0).add(tensor.shape);
      pattern.slots.push_back(std::move(slot));
    }
  }
  pattern.input_shapes = shapes[0].value();
  pattern.output_shapes = shapes[1].value();
}

Kind kind_of_launch(const TaskView& view, const std::optional<EntryName>& entry) {
  if (view.task.collective || view.op.starts_with("c10d::") || (entry && entry->kind == "Distributed"))
    return Kind::collective;
  if (entry && entry->phase == Phase::backward) return Kind::derives;
  // A kernel called "add" may do anything.
  if (view.is_kernel()) return Kind::general;
  return traits_of(view.is_framework() ? plain_name(view.op) : view.operation->type).error_growth;
}

class TableBuilder {
 public:
  TableBuilder(LaunchTable& table, Loading& loading) : table_(table), loading_(loading) {}

  void add(const TaskView& view, const Inspections& inspections);

 private:
  LaunchPattern pattern_for(const TaskView& view, const Inspections& inspections);
  Index site_for(const TaskView& view, Index pattern);
  Index value_for(const Slot& slot, const std::optional<Contents>& contents, bool is_imported);

  LaunchTable& table_;
  Loading& loading_;
  std::unordered_map<uint64_t, Index> patterns_;
  std::vector<Index> last_sites_;  // of each pattern
  std::unordered_map<uint64_t, Index> values_;
  std::unordered_map<uint64_t, Index> families_;
};

LaunchPattern TableBuilder::pattern_for(const TaskView& view, const Inspections& inspections) {
  const auto entry = entry_name_of(view);
  const auto& module = view.module();
  const auto& line = view.site().own_line;
  LaunchPattern pattern{.own_name = plain_name(view.op),
                        .kind = kind_of_launch(view, entry),
                        .phase = view.operation->phase,
                        .is_kernel = view.is_kernel(),
                        .is_call = view.is_framework(),
                        .is_imported = is_imported(*view.process),
                        .is_container = entry ? entry->is_module : view.op.starts_with(module_call_prefix),
                        .is_region = view.op == "compiled region" || view.op == "graph replay",
                        .has_hidden_inputs = entry && entry->phase == Phase::backward,
                        .is_in_module = module.has_value(),
                        .module = module ? key_of(loading_.names.module_in_b(*module)) : 0,
                        .place = line_key(line),
                        .code = code_key(view),
                        .api = key_of(view.api),
                        .device = key_of(view.device),
                        .program = program_key(inspections.program(view.program))};
  pattern.name = key_of(loading_.names.operator_in_b(view.op).value_or(pattern.own_name));
  if (const auto call =
          module && !pattern.is_container ? loading_.names.call_in_b(*module, view.op) : std::nullopt)
    std::tie(pattern.module, pattern.name) = std::pair(key_of(call->first), key_of(call->second));
  // A port may put another class in a module's place.
  if (pattern.is_container)
    pattern.name = key_of(entry && entry->has_parameter_gradients ? "parameter gradients" : "a module");
  pattern.is_outermost = pattern.is_container && module && module->empty();
  pattern.originals = view.operation->originals;
  add_slots(view, pattern);
  if (pattern.is_call) describe_quantised(view.op, pattern);
  for (Index index = 0; index < view.arguments.size(); ++index) {
    if (!is_scalar(view.arguments[index], pattern.is_call)) continue;
    Parameter& parameter = pattern.scalars.emplace_back(index, view.arguments[index].parameter).second;
    if (view.arguments[index].argument.kind == ArgumentKind::text) parameter.dtype = DType::unknown;
  }

  return pattern;
}

Index TableBuilder::site_for(const TaskView& view, Index pattern) {
  std::vector<Site>& sites = loading_.run.sites;
  last_sites_.resize(table_.patterns.size(), none);
  Index& site = last_sites_[pattern];
  if (site == none || sites[site].op != view.op) {
    site = static_cast<Index>(sites.size());
    sites.push_back({view.op, view.module(), view.site().own_line, table_.patterns[pattern].phase});
  }
  return site;
}

Index TableBuilder::value_for(const Slot& slot, const std::optional<Contents>& contents, bool is_imported) {
  if (!contents || contents->is_unfinished || (!contents->statistics && contents->hash.empty())) return none;
  const std::string& hash = contents->hash;
  const uint64_t key = hash.empty() ? value_with(*contents, slot.dtype, slot.count, is_imported).key
                                    : hashed_key(slot.dtype, hash);
  const auto [known, is_new] = values_.try_emplace(key, table_.values.size());
  if (is_new) {
    Value& added = table_.values.emplace_back(value_with(*contents, slot.dtype, slot.count, is_imported));
    added.family = families_.try_emplace(family_key(added), families_.size()).first->second;
    table_.family_count = static_cast<Index>(families_.size());
  }
  Value& value = table_.values[known->second];
  if (contents->is_saved && !value.is_saved && store::is_hash(hash) && slot.dtype != DType::unknown) {
    value.is_saved = true;
    std::from_chars(hash.data(), hash.data() + 16, value.hash[0], 16);
    std::from_chars(hash.data() + 16, hash.data() + 32, value.hash[1], 16);
  }
  return known->second;
}

void TableBuilder::add(const TaskView& view, const Inspections& inspections) {
  if (view.operation->type == "Opdebug") return;
  const auto [known, is_new] =
      patterns_.try_emplace(pattern_key(view, loading_.names), table_.patterns.size());
  if (is_new) table_.patterns.push_back(pattern_for(view, inspections));
  const LaunchPattern& pattern = table_.patterns[known->second];
  Entry entry{.task = view.task.id,
              .launch = view.task.launch.value_or(0),
              .step = view.is_step_a_pass ? 0 : view.task.step.value_or(no_step),
              .scalars_at = table_.scalar_bytes.size(),
              .work_items = 1,
              .values_at = table_.slot_values.size(),
              .pattern = known->second,
              .site = site_for(view, known->second),
              .stream = pattern.is_kernel ? static_cast<uint32_t>(view.stream.value_or(0)) : 0};
  if (view.is_step_a_pass) entry.pass = static_cast<uint32_t>(view.task.step.value_or(0));
  for (const uint64_t length : view.task.global_size) entry.work_items *= length;

  for (const Slot& slot : pattern.slots) {
    const Tensor& tensor = view.tensors[slot.tensor];
    const bool is_after = slot.is_output || (!tensor.before && !slot.is_updated);
    const Index value = value_for(slot, is_after ? tensor.after : tensor.before, pattern.is_imported);
    if (pattern.kind == Kind::allocates && slot.is_output) {
      table_.allocated_sizes.insert(slot.size_key());
      if (value != none) table_.values[value].is_garbage = true;
    }
    table_.slot_values.push_back(value);
  }
  const auto is_empty = [](const Slot& slot) { return slot.count == 0; };
  // Such as those on the meta device, where a model is built before its weights are loaded.
  const bool has_no_numbers = pattern.is_call && !pattern.is_imported &&
                              (!pattern.is_in_module || std::ranges::all_of(pattern.slots, is_empty)) &&
                              !view.tensors.empty() && std::ranges::none_of(view.tensors, has_contents);
  if (pattern.kind == Kind::allocates || has_no_numbers) return;
  for (const auto& [position, parameter] : pattern.scalars) {
    const std::string& bytes = view.arguments[position].argument.bytes;
    const auto size = static_cast<uint32_t>(bytes.size());
    table_.scalar_bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(bytes);
  }
  entry.scalars_key = key_of(std::string_view(table_.scalar_bytes).substr(entry.scalars_at));
  table_.entries.push_back(entry);
}

// What has no numbers cannot differ, and a region is judged by its results, as any fused operator is.
bool may_hide_difference(const Unchecked& entry) {
  return !entry.reason.starts_with("meta tensors") &&
         !entry.reason.starts_with("only its inputs and outputs");
}

void describe_selection(LaunchTable& table) {
  const std::vector<WatchChange> changes = watched_by(table.folder).changes;
  const auto is_on = [](const WatchChange& change) { return has_mode(change.watch); };
  table.is_a_block = std::ranges::count_if(changes, is_on) == 1 &&
                     std::ranges::find_if(changes, is_on)->by == ChangedBy::program;
  table.is_selective = (changes.size() > 1 && !table.is_a_block) ||
                       std::ranges::any_of(changes, [](const WatchChange& change) {
                         return change.watch.selection != Selection{.ranks = change.watch.selection.ranks};
                       });
}

}  // namespace

Value value_with(const Contents& contents, DType dtype, uint64_t count, bool is_imported) {
  const Statistics numbers = contents.statistics.value_or(Statistics{});
  const std::string& hash = contents.hash;
  Value value{
      .hash_kind = hash.empty() ? 0 : key_of(hash.starts_with("device-") ? "device" : hash_kind(hash)),
      .count = count * (part_of(dtype) == dtype ? 1 : 2),
      .min = numbers.min,
      .max = numbers.max,
      .mean = numbers.mean,
      .l2 = numbers.l2,
      .specials = {static_cast<float>(numbers.nan), static_cast<float>(numbers.posinf),
                   static_cast<float>(numbers.neginf)},
      .dtype = dtype,
      .has_statistics = contents.statistics.has_value(),
      .is_rounded = (is_imported || contents.is_rough) && !contents.is_saved};
  value.key = hash.empty() ? moments_key(value).add(std::bit_cast<uint64_t>(value.l2)).value()
                           : hashed_key(dtype, hash);
  return value;
}

uint64_t family_key(const Value& value) {
  if (!value.has_statistics) return value.key;
  // A number keeps its past when it is broadcast, as a scaled loss's gradient is. 0 and 1 are too common for
  // that.
  if (value.is_constant() && value.min != 0 && value.min != 1 && is_floating(value.dtype))
    return Key().add(static_cast<uint64_t>(value.dtype)).add(std::bit_cast<uint64_t>(value.min)).value();
  Key key = moments_key(value);
  // Once rounded, any two softmaxes have the same extremes and mean, so the norm must tell them apart.
  if (value.is_rounded) key.add(std::bit_cast<uint32_t>(static_cast<float>(value.l2)) >> 6);
  return key.value();
}

double Value::peak() const { return std::fmax(0.0, std::fmax(std::abs(min), std::abs(max))); }

double Value::rms() const {
  return is_known(l2) && count != 0 ? l2 / std::sqrt(static_cast<double>(count)) : peak();
}

std::vector<Scalar> LaunchTable::scalars(Index entry) const {
  std::vector<Scalar> found;
  std::string_view rest = std::string_view(scalar_bytes).substr(entries[entry].scalars_at);
  for (const auto& [position, parameter] : pattern(entry).scalars) {
    uint32_t size = 0;
    rest.copy(reinterpret_cast<char*>(&size), sizeof size);
    Scalar& scalar = found.emplace_back(Scalar{position, parameter.name, rest.substr(sizeof size, size)});
    rest.remove_prefix(sizeof size + size);
    const DType dtype = part_of(parameter.dtype);
    if (dtype == DType::unknown || size_of(dtype) == 0) continue;
    // A vector of three has room for four.
    scalar.numbers.resize(
        std::min<size_t>(size / size_of(dtype), parameter.lanes == 3 && !pattern(entry).is_call ? 3 : size));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the numbers give the size
    numeric::widen(dtype, scalar.bytes.data(), scalar.numbers);
    scalar.is_whole = !is_floating(dtype);
  }
  return found;
}

Index LaunchTable::result(Index entry) const {
  const std::vector<Slot>& slots = pattern(entry).slots;
  for (auto end = static_cast<Index>(slots.size()); end > 0 && slots[end - 1].is_output; --end) {
    if (value(entry, end - 1) != none) return value(entry, end - 1);
  }
  return none;
}

ModuleClasses modules_of(const store::RunDirectory& run, const std::function<void()>& on_launch) {
  ModuleClasses classes;
  Symbols symbols(run);
  for (const store::ProcessFolder& folder : run.processes()) {
    Recording recording(folder);
    walk_inspections(recording, symbols, [&](const TaskView& view) {
      on_launch();
      const auto& module = view.module();
      if (!module) return;
      std::string& name = classes[*module];
      if (const auto entry = entry_name_of(view); entry && entry->is_module) name = entry->type;
    });
  }
  return classes;
}

LaunchTable load_launches(const store::ProcessFolder& folder, Loading& loading) {
  Recording recording(folder);
  LaunchTable table{.folder = folder, .process = recording.process};
  describe_selection(table);
  Inspections inspections(recording, loading.symbols);
  table.entries.reserve(inspections.tasks().size());
  TableBuilder builder(table, loading);
  for (const Id task : inspections.tasks()) {
    if (const auto launch = inspections.launch(task)) builder.add(*launch, inspections);
    loading.on_launch();
  }
  loading.run.launch_count += table.entries.size();
  std::vector<Unchecked>& unchecked = loading.unchecked;
  std::ranges::copy_if(recording.unchecked, std::back_inserter(unchecked), may_hide_difference);
  for (const std::string& problem : recording.damage) unchecked.push_back({"", problem});
  if (recording.counter(store::Counter::lost_records) != 0)
    unchecked.push_back({"", fmt::format("process {} lost some of its records", table.process->pid)});
  if (recording.is_alive())
    unchecked.push_back({"", fmt::format("process {} is still running", table.process->pid)});
  return table;
}

}  // namespace kautopsy::analysis::comparing
