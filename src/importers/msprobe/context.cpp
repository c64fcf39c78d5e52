#include "importers/msprobe/context.h"

#include "importers/formats/bounds.h"
#include "importers/formats/words.h"
#include "model/imported.h"

namespace kautopsy::importers {
namespace {

// Each segment of a run repeats the stacks that it uses.
constexpr size_t max_kept_frames = 32;
constexpr size_t max_quotes = 100'000;
constexpr size_t max_quote_size = 200;

// msprobe's hooks, and the frames by which any module is called.
bool is_plumbing(std::string_view file) {
  return std::ranges::any_of(
      std::array{"/msprobe/core/", "/msprobe/pytorch/", "/msprobe/mindspore/", "/torch/nn/modules/module.py",
                 "/mindspore/nn/cell.py"},
      [&](std::string_view part) { return file.find(part) != std::string_view::npos; });
}

// "File PATH, line N, in FUNCTION, \n SOURCE"
std::optional<Frame> parse_frame(std::string_view text, std::string_view& source) {
  constexpr std::string_view before_file = "File ";
  constexpr std::string_view before_line = ", line ";
  constexpr std::string_view before_function = ", in ";
  const std::string_view place = text.substr(0, text.find('\n'));
  source = trimmed(text.substr(place.size()));
  const size_t file_end = place.rfind(before_line);
  const size_t line_end = place.find(before_function, file_end);
  if (!place.starts_with(before_file) || line_end == std::string_view::npos) return std::nullopt;
  const size_t line_start = file_end + before_line.size();
  const std::string_view function = place.substr(line_end + before_function.size());
  return Frame{.file = clipped(place.substr(before_file.size(), file_end - before_file.size())),
               .line = static_cast<uint32_t>(
                   whole_number(place.substr(line_start, line_end - line_start)).value_or(0)),
               .function = clipped(function.substr(0, function.find(',')))};
}

}  // namespace

EntryContexts::EntryContexts(ProcessWriter& writer, Quotes& quotes)
    : writer_(writer), quotes_(quotes), frames_(1), modules_(1) {}

void EntryContexts::read(const DumpFolder& folder) {
  entries_.clear();
  const auto read_file = [&](const std::string& name, const JsonVisitor& visit) {
    if (name.empty()) return;
    try {
      TextInput input(folder.path / name, &writer_.progress());
      read_json_members(input, visit);
    } catch (const InputError& error) {
      writer_.complain(folder.path / name, error.what());
    }
  };
  read_file(folder.stacks, [this](JsonValue member) { add_stack(member); });
  read_file(folder.modules, [this](JsonValue member) { add_parent(member); });
}

// It is ENTRY: FRAMES, or NUMBER: [ENTRIES, FRAMES].
void EntryContexts::add_stack(JsonValue member) {
  if (!member.at(0).is(JsonValue::Kind::list)) {
    known(member.key()).frames = frames_index(member);
    return;
  }
  const uint32_t frames = frames_index(member.at(1));
  for (const JsonValue entry : member.at(0)) known(entry.text()).frames = frames;
}

// Under Megatron the parent comes with a micro step.
void EntryContexts::add_parent(JsonValue member) {
  const std::string_view parent = (member.is(JsonValue::Kind::list) ? member.at(0) : member).text();
  if (parent == "optimizer") known(member.key()).is_in_optimizer = true;
  if (const auto name = parse_entry_name(parent); name && name->is_module)
    known(member.key()).module = module_index(name->module);
}

uint32_t EntryContexts::frames_index(JsonValue frames) {
  std::string key;
  for (const JsonValue frame : frames) key.append(frame.text()).push_back('\0');
  const auto [found, is_new] = frames_indices_.try_emplace(store::content_hash(key), frames_.size());
  if (!is_new) return found->second;
  std::vector<Frame>& kept = frames_.emplace_back();
  for (const JsonValue text : frames) {
    std::string_view source;
    const std::optional<Frame> frame = parse_frame(text.text(), source);
    if (!frame || is_plumbing(frame->file) || kept.size() == max_kept_frames) continue;
    kept.push_back(*frame);
    if (quotes_.size() < max_quotes)
      quotes_.try_emplace({frame->file, frame->line}, source.substr(0, max_quote_size));
  }
  return found->second;
}

uint32_t EntryContexts::module_index(std::string_view path) {
  const auto [found, is_new] = module_indices_.try_emplace(clipped(path), modules_.size());
  if (is_new) modules_.emplace_back(found->first);
  return found->second;
}

EntryContexts::Known EntryContexts::facts_of(std::string_view entry) const {
  const auto found = entries_.find(std::hash<std::string_view>()(entry));
  return found != entries_.end() ? found->second : Known{};
}

EntryContexts::Context EntryContexts::of(std::string_view entry, std::optional<std::string_view> own_module) {
  constexpr std::string_view backward = ".backward";
  Known facts = facts_of(entry);
  // The line to look at for a gradient is that of the forward call with the same number.
  if (const size_t at = entry.rfind(backward);
      at != std::string_view::npos &&
      entry.find_first_not_of(".0123456789", at + backward.size()) == std::string_view::npos) {
    const Known forward = facts_of(std::string(entry).replace(at, backward.size(), ".forward"));
    if (forward.frames != 0) facts.frames = forward.frames;
    if (forward.module != 0) facts.module = forward.module;
  }
  if (own_module) facts.module = module_index(*own_module);
  Context context{.module = modules_[facts.module], .is_in_optimizer = facts.is_in_optimizer};
  if (facts.frames == 0 && facts.module == 0) return context;
  store::DefinitionRef& stack = stacks_[(uint64_t{facts.frames} << 32) | facts.module];
  if (!stack) stack = writer_.define(Stack{.frames = frames_[facts.frames], .module = context.module});
  context.stack = stack;
  return context;
}

}  // namespace kautopsy::importers
