#include "compare/layer_map.h"

#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace kautopsy::analysis::comparing {
namespace {

constexpr std::string_view top_class = "TopLayer";

// What is copied from a web page has no-break spaces, which YAML takes for letters.
std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00a0";
  std::string plain;
  for (size_t at = 0; (at = text.find(no_break_space)) != std::string_view::npos;
       text.remove_prefix(at + no_break_space.size()))
    plain.append(text.substr(0, at)) += ' ';
  return plain.append(text);
}

class YamlEvents {
 public:
  YamlEvents(std::string path, std::string_view text) : path_(std::move(path)) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.begin()), text.size());
  }
  YamlEvents(const YamlEvents&) = delete;
  YamlEvents& operator=(const YamlEvents&) = delete;
  ~YamlEvents() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    event_.start_mark = parser_.problem_mark;
    fail(fmt::format("this is not YAML: {}",
                     parser_.problem != nullptr ? parser_.problem : "it is too large"));
  }

  std::string scalar() const {
    if (event_.type != YAML_SCALAR_EVENT) fail("expected a name, as in \"child: its name in the other run\"");
    return std::string(trimmed(text_of(event_.data.scalar.value)));
  }
  std::string anchor() const {
    return text_of(event_.type == YAML_ALIAS_EVENT ? event_.data.alias.anchor
                                                   : event_.data.mapping_start.anchor);
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(fmt::format("{}:{}: {}", path_, event_.start_mark.line + 1, problem));
  }

 private:
  static std::string text_of(const yaml_char_t* text) {
    return text != nullptr ? reinterpret_cast<const char*>(text) : "";
  }

  std::string path_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
};

std::map<std::string, std::string, std::less<>> read_children(YamlEvents& events) {
  std::map<std::string, std::string, std::less<>> children;
  while (events.next() != YAML_MAPPING_END_EVENT) {
    const std::string child = events.scalar();
    events.next();
    // msprobe allows a remark in brackets.
    const std::string whole = events.scalar();
    const std::string to(trimmed(std::string_view(whole).substr(0, whole.find('('))));
    if (child.empty() || to.empty()) events.fail("a name is missing");
    if (const std::string& known = children.try_emplace(child, to).first->second; known != to)
      events.fail(
          fmt::format("{} is mapped to both {} and {}", shortened(child), shortened(known), shortened(to)));
  }
  return children;
}

}  // namespace

std::optional<LayerMap> LayerMap::parse(const std::string& path, std::string_view text) {
  const std::string plain = with_plain_spaces(text);
  YamlEvents events(path, plain);
  events.next();
  if (events.next() != YAML_DOCUMENT_START_EVENT || events.next() != YAML_MAPPING_START_EVENT)
    return std::nullopt;
  LayerMap map;
  std::map<std::string, std::shared_ptr<const Children>> anchored;
  while (events.next() != YAML_MAPPING_END_EVENT) {
    std::string name = events.scalar();
    // Earlier releases of msprobe call it so.
    if (name == "Cell") name = top_class;
    const yaml_event_type_t type = events.next();
    if (type != YAML_MAPPING_START_EVENT && type != YAML_ALIAS_EVENT) {
      if (events.scalar().empty()) continue;
      if (map.rules_.empty()) return std::nullopt;
      events.fail(fmt::format("{} stands among the classes; indent it below its own", shortened(name)));
    }
    if (map.rules_.contains(name)) events.fail(fmt::format("the class {} comes twice", shortened(name)));
    auto& children = anchored[events.anchor()];
    if (type == YAML_MAPPING_START_EVENT) children = std::make_shared<Children>(read_children(events));
    if (!children) events.fail("there is no such anchor");
    map.rules_[name] = children;
  }
  events.next();
  if (events.next() != YAML_STREAM_END_EVENT) events.fail("expected only one document");
  return map.rules_.empty() ? std::nullopt : std::optional(std::move(map));
}

size_t LayerMap::adopt(ModuleClasses classes) {
  classes_ = std::move(classes);
  knows_classes_ = std::ranges::any_of(classes_, [](const auto& module) { return !module.second.empty(); });
  used_.clear();
  for (const auto& [path, name] : classes_) renamed(path);
  return used_.size();
}

// The longest name wins. Without classes, the rules of all classes count, unless they disagree.
std::optional<LayerMap::Choice> LayerMap::choose(std::string_view parent, std::string_view rest) {
  const auto known = classes_.find(parent);
  // A container is never called, so msprobe takes its name for its class.
  std::string own(known != classes_.end() ? known->second : "");
  if (own.empty()) own = parent.empty() ? top_class : parent.substr(parent.rfind('.') + 1);
  const auto [first, last] =
      knows_classes_ ? rules_.equal_range(own) : std::pair(rules_.begin(), rules_.end());
  for (size_t end = rest.size(); end != 0 && end != std::string_view::npos; end = rest.rfind('.', end - 1)) {
    std::set<std::string> targets;
    std::vector<std::pair<std::string, std::string>> fitting;
    for (auto rules = first; rules != last; ++rules) {
      const auto rule = rules->second->find(rest.substr(0, end));
      if (rule == rules->second->end() || (rules->first == top_class && !parent.empty())) continue;
      targets.insert(rule->second);
      fitting.emplace_back(rules->first, rule->first);
    }
    if (targets.size() != 1) continue;
    used_.insert(fitting.begin(), fitting.end());
    return Choice{end, *targets.begin()};
  }
  return std::nullopt;
}

std::string LayerMap::renamed(std::string_view path) {
  std::string result;
  for (size_t start = 0; start < path.size();) {
    const std::string_view rest = path.substr(start);
    const std::string_view child = rest.substr(0, rest.find('.'));
    const Choice choice = choose(path.substr(0, start == 0 ? 0 : start - 1), rest)
                              .value_or(Choice{child.size(), std::string(child)});
    result += (start == 0 ? "" : ".") + choice.to;
    start += choice.size + 1;
  }
  return result;
}

std::vector<std::string> LayerMap::unused() const {
  // Aliases can repeat a list of children without end.
  constexpr size_t most = 1000;
  std::vector<std::string> names;
  for (const auto& [name, children] : rules_) {
    for (const auto& [child, to] : *children) {
      if (names.size() == most) return names;
      if (!used_.contains({name, child})) names.push_back(fmt::format("{}: {}", name, child));
    }
  }
  return names;
}

}  // namespace kautopsy::analysis::comparing
