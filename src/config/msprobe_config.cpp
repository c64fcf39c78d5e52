// msprobe's config.json. A key is passed over in silence only if its value asks for what we do anyway.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/config_keys.h"
#include "config/values.h"

namespace kautopsy {
namespace {

struct ForeignTask {
  std::string_view name;
  std::string_view option;  // empty if we have none
  std::string_view reason;
};

constexpr auto foreign_tasks = std::to_array<ForeignTask>({
    {"statistics", "stats"},
    {"tensor", "tensors"},
    {"overflow_check", "nonfinite"},
    {"nan_check", "nonfinite"},
    {"exception_dump", "fault-dumps"},
    {"structure", "", "kautopsy records the launches, but no tree of modules"},
    {"acc_check", "", "kautopsy does not run operators again on a CPU"},
    {"run_ut", "", "kautopsy does not run operators again on a CPU"},
    {"diff_check", "", "kautopsy does not compare while it runs"},
    {"free_benchmark", "", "kautopsy does not disturb inputs"},
    {"grad_probe", "", "kautopsy does not know gradients from other tensors"},
});

struct ForeignKey {
  std::string_view name;
  std::string_view harmless;  // values, each between spaces; an empty one always is
  std::string_view reason;
};

constexpr auto foreign_top_keys = std::to_array<ForeignKey>({
    {"level", " l1 l2 ",
     R"(kautopsy inspects operators and kernels, as L1 and L2 do, or else modules with "level": "module")"},
    {"async_dump", " false ", "kautopsy writes as it goes, and not at the end of a step"},
    {"extra_info", " true ", "call stacks are always recorded"},
    {"precision", " high ", "statistics are always computed in high precision"},
    {"risk_level", " all ", "every operator is inspected; \"exclude\" leaves some out"},
    {"custom_op_namespaces", "", "every operator is inspected, whatever its namespace"},
    {"seed", "", "kautopsy never changes what the program computes"},
    {"is_deterministic", " false ", "kautopsy never changes what the program computes"},
    {"enable_dataloader", " false ", "steps are those that the program marks"},
});

constexpr auto foreign_task_keys = std::to_array<ForeignKey>({
    {"scope", "", "choose the first and last launch by number, with \"launches\""},
    {"summary_mode", " statistics max min mean l2norm nancount negativeinfcount positiveinfcount ",
     "kautopsy keeps the statistics, and a hash of its own kind"},
    {"slice", "", "tensors are inspected whole"},
    {"request_id", "", "kautopsy does not know requests"},
    {"tensor_list", "", "one selection serves both statistics and tensors"},
    {"file_format", "", "tensors are kept compressed; `kautopsy export` writes .npy"},
    {"bench_path", "", "kautopsy does not compare while it runs"},
    {"diff_nums", "", "kautopsy does not compare while it runs"},
    {"check_mode", " all ", "the values are checked, whichever unit made them"},
});

template <class Rows>
std::vector<std::string> names_with(std::vector<std::string> names, const Rows& rows) {
  for (const auto& row : rows) names.emplace_back(row.name);
  return names;
}

// False if it is none of `keys`.
bool judge_foreign_key(KeyReader& reader, JsonValue member, std::span<const ForeignKey> keys) {
  const auto key =
      std::ranges::find_if(keys, [&](const ForeignKey& one) { return is_key(member, one.name); });
  if (key == keys.end()) return false;
  const auto is_harmless = [&](JsonValue value) {
    return !value.has_items() && (value.text().empty() || key->harmless.find(" " + plain_key(value.text()) +
                                                                             " ") != std::string::npos);
  };
  bool is_honoured = member.is(JsonValue::Kind::list) || is_harmless(member);
  for (const JsonValue item : member) is_honoured = is_honoured && is_harmless(item);
  if (!is_honoured) reader.cannot_honour(member, key->reason);
  return true;
}

// An entry is any part of a name, or name-regex(...) for a whole one.
std::string pattern_of_entry(const std::string& entry) {
  constexpr std::string_view opening = "name-regex(";
  if (entry.starts_with(opening) && entry.ends_with(')'))
    return fmt::format("re:^(?:{})$", entry.substr(opening.size(), entry.size() - opening.size() - 1));
  return "*" + literal_pattern(entry) + "*";
}

void read_data_mode(KeyReader& reader, JsonValue member) {
  std::set<std::string> modes;
  for (const std::string& item : reader.items(member)) modes.insert(normalized(item));
  const bool all = modes.erase("all") != 0;
  const bool input = modes.erase("input") != 0;
  const bool output = modes.erase("output") != 0;
  const bool one_direction = modes.erase("forward") != modes.erase("backward");
  if (!modes.empty())
    reader.fail(member, fmt::format("expected all, input, output, forward or backward, not \"{}\"",
                                    shortened(*modes.begin())));
  const char* const one_side = input ? "inputs" : "outputs";
  reader.set(member, "sides", all || input == output ? "both" : one_side);
  if (one_direction && !all) reader.cannot_honour(member, "forward and backward launches are both inspected");
}

void read_task_section(KeyReader& reader, JsonValue section) {
  for (const JsonValue member : reader.members(section)) {
    if (is_key(member, "list")) {
      std::vector<std::string> patterns = reader.items(member);
      std::ranges::transform(patterns, patterns.begin(), pattern_of_entry);
      reader.set(member, "only", patterns_text(patterns));
    } else if (is_key(member, "data_mode")) {
      read_data_mode(reader, member);
    } else if (is_key(member, "overflow_nums")) {
      reader.set(member, "max-findings",
                 normalized(reader.scalar(member)) == "-1" ? "none" : reader.scalar(member));
    } else if (is_key(member, "device")) {
      reader.set(member, "reduce-on", reader.scalar(member));
    } else if (!judge_foreign_key(reader, member, foreign_task_keys)) {
      reader.unknown(member, names_with({"list", "data_mode", "overflow_nums", "device"}, foreign_task_keys));
    }
  }
}

// Like msprobe, it reads only the section that is named after the task.
void read_task(KeyReader& reader, JsonValue member, const std::string& name,
               std::span<const JsonValue> members) {
  const auto* const task = std::ranges::find(foreign_tasks, plain_key(name),
                                             [](const ForeignTask& one) { return plain_key(one.name); });
  if (task == foreign_tasks.end()) {
    const auto meant = likely_meant(name, names_with({}, foreign_tasks));
    reader.fail(member, fmt::format("there is no task \"{}\"; {}", shortened(name),
                                    meant ? fmt::format("did you mean \"{}\"?", *meant)
                                          : "expected statistics, tensor, nan_check or overflow_check"));
  }
  const auto section = std::ranges::find_if(members, [&](JsonValue one) { return is_key(one, name); });
  if (task->option.empty()) {
    reader.cannot_honour(member, fmt::format("for {}, {}", task->name, task->reason));
    if (section != members.end()) reader.cannot_honour(*section, "nor is its task");
    return;
  }
  reader.set(member, task->option, "1");
  if (task->name == "overflow_check") reader.set(member, "max-findings", "1");
  if (section != members.end()) read_task_section(reader, *section);
}

}  // namespace

std::vector<std::string> msprobe_keys() {
  return names_with(
      names_with({"task", "tasks", "dump_path", "rank", "step", "dump_enable"}, foreign_top_keys),
      foreign_tasks);
}

void read_msprobe_keys(KeyReader& reader, std::span<const JsonValue> members, bool has_own_mode) {
  bool has_task = false;
  for (const JsonValue member : members) {
    if (is_key(member, "task") || is_key(member, "tasks")) {
      for (const std::string& name : reader.items(member)) {
        read_task(reader, member, name, members);
        has_task = true;
      }
    } else if (is_key(member, "dump_path")) {
      reader.set_output(member);
    } else if (is_key(member, "rank") || is_key(member, "step")) {
      reader.set(member, *find_option(plain_key(member.key()) + "s"));
    } else if (is_key(member, "dump_enable")) {
      reader.set(member, "paused", reader.truth(member) ? "0" : "1");
    } else if (!judge_foreign_key(reader, member, foreign_top_keys) && !member.is(JsonValue::Kind::object)) {
      reader.fail(member,
                  "expected the options of this task of msprobe's; the modes are \"nonfinite\", \"stats\" "
                  "and \"tensors\"");
    }
  }
  if (!has_task && !has_own_mode && !members.empty())
    read_task(reader, members.front(), "statistics", members);
}

}  // namespace kautopsy
