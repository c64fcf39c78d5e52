// The object "dump" in the acl.json of Ascend's runtime.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/config_keys.h"
#include "config/values.h"

namespace kautopsy {
namespace {

constexpr auto acl_keys =
    std::to_array<const char*>({"dump_path", "dump_step", "dump_list", "dump_mode", "dump_data", "dump_stats",
                                "dump_op_switch", "dump_debug", "dump_scene", "dump_level"});

// The word that the member has, which must be one of `words`.
std::string chosen_word(const KeyReader& reader, JsonValue member,
                        std::initializer_list<std::string_view> words) {
  std::string word = normalized(reader.scalar(member));
  if (std::ranges::find(words, word) == words.end())
    reader.fail(member, fmt::format("expected {}, not \"{}\"", fmt::join(words, " or "), shortened(word)));
  return word;
}

// A model without layers is dumped whole, and so leaves nothing to choose.
void read_dump_list(KeyReader& reader, JsonValue list) {
  if (!list.is(JsonValue::Kind::list)) reader.fail(list, R"(expected a list: [{"layer": [...]}, ...])");
  std::vector<std::string> patterns;
  bool has_whole_model = false;
  for (const JsonValue model : list) {
    const size_t earlier = patterns.size();
    for (const JsonValue member : reader.members(model)) {
      if (is_key(member, "layer")) {
        std::ranges::transform(reader.items(member), std::back_inserter(patterns), literal_pattern);
      } else if (!is_key(member, "model_name")) {
        reader.cannot_honour(member, R"(only "layer" chooses operators; "exclude" leaves some out)");
      } else if (!reader.scalar(member).empty()) {
        reader.cannot_honour(member, "kautopsy does not know the names of models, and looks at all of them");
      }
    }
    has_whole_model = has_whole_model || patterns.size() == earlier;
  }
  if (!patterns.empty() && !has_whole_model) reader.set(list, "only", patterns_text(patterns));
}

void read_dump_scene(KeyReader& reader, JsonValue member) {
  const std::string scene = normalized(reader.scalar(member));
  if (scene == "lite_exception" || scene == "aic_err_brief_dump") {
    reader.set(member, "fault-dumps", "on");
  } else if (scene == "aic_err_norm_dump" || scene == "aic_err_detail_dump") {
    reader.set(member, "fault-dumps", "on");
    reader.cannot_honour(member, "a fault gets the brief dump; set ASCEND_DUMP_SCENE for another");
  } else {
    reader.cannot_honour(member, "kautopsy knows only the scenes that dump a failed task");
  }
}

}  // namespace

void read_acl_dump(KeyReader& reader, JsonValue dump) {
  const char* mode = "tensors";
  const char* sides = "outputs";
  bool asks_for_data = false;
  bool asks_for_other = false;
  for (const JsonValue member : reader.members(dump)) {
    if (member.is(JsonValue::Kind::text) && member.text().empty()) continue;
    if (is_key(member, "dump_path")) {
      reader.set_output(member);
    } else if (is_key(member, "dump_step")) {
      std::string steps = fmt::to_string(fmt::join(reader.items(member), ","));
      std::ranges::replace(steps, '|', ',');
      reader.set(member, "steps", steps.empty() ? "all" : steps);
    } else if (is_key(member, "dump_list")) {
      read_dump_list(reader, member);
      asks_for_data = asks_for_data || member.has_items();
    } else if (is_key(member, "dump_mode")) {
      const std::string word = chosen_word(reader, member, {"input", "output", "all"});
      if (word != "output") sides = word == "all" ? "both" : "inputs";
    } else if (is_key(member, "dump_data")) {
      if (chosen_word(reader, member, {"tensor", "stats"}) == "stats") mode = "stats";
    } else if (is_key(member, "dump_op_switch")) {
      asks_for_data = reader.truth(member) || asks_for_data;
    } else if (is_key(member, "dump_debug")) {
      if (reader.truth(member)) reader.set(member, "nonfinite", "1");
      asks_for_other = asks_for_other || reader.truth(member);
    } else if (is_key(member, "dump_scene")) {
      read_dump_scene(reader, member);
      asks_for_other = true;
    } else if (!is_key(member, "dump_stats") && !is_key(member, "dump_level")) {
      reader.unknown(member, std::vector<std::string>(acl_keys.begin(), acl_keys.end()));
    }
  }
  if (!dump.has_items() || (asks_for_other && !asks_for_data)) return;
  reader.set(dump, mode, "1");
  reader.set(dump, "sides", sides);
}

}  // namespace kautopsy
