#include "compare/name_map.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "config/values.h"
#include "model/imported.h"
#include "model/operator_traits.h"

namespace kautopsy::analysis::comparing {
namespace {

std::string_view without_padding(std::string_view text) { return trimmed(text, " \"'"); }

// Those that are not empty. A colon separates only before a space, since names have "::".
std::vector<std::string_view> cells_in(std::string_view line) {
  std::vector<std::string_view> cells;
  while (!line.empty()) {
    const size_t end =
        std::min({line.find_first_of("=,;|\t"), line.find(": "), line.find("->"), line.size()});
    if (const std::string_view cell = without_padding(line.substr(0, end)); !cell.empty())
      cells.push_back(cell);
    line.remove_prefix(std::min(end + (line.substr(end).starts_with("->") ? 2 : 1), line.size()));
  }
  return cells;
}

struct Columns {
  size_t a = 0;
  size_t b = 1;
  size_t count = 2;

  // Empty cells are not counted, so they may be missing only behind the names.
  bool fit(size_t cells) const { return cells == count || (a + b == 1 && cells >= 2 && cells < count); }
};

// Nothing unless it has the headings A and B. "a = b" is a rule.
std::optional<Columns> header_of(std::string_view line, const std::vector<std::string_view>& cells) {
  const auto column = [&](const std::string& run) -> size_t {
    return std::ranges::find_if(cells,
                                [&](std::string_view cell) {
                                  return lower_case(cell) == run || lower_case(cell) == "name in " + run;
                                }) -
           cells.begin();
  };
  const Columns columns{column("a"), column("b"), cells.size()};
  if (std::max(columns.a, columns.b) == cells.size() || line.find('=') != std::string_view::npos)
    return std::nullopt;
  return columns;
}

}  // namespace

NameMap::NameMap(const std::string& path) {
  if (path.empty()) return;
  std::string text;
  try {
    text = read_text_file(path);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
  if (lower_case(path).ends_with(".yaml") || lower_case(path).ends_with(".yml") ||
      text.find("TopLayer") != std::string::npos)
    layers_ = LayerMap::parse(path, text);
  if (layers_) return;
  const size_t start = text.find_first_not_of(" \t\n");
  if (start != std::string::npos && (text[start] == '{' || lower_case(path).ends_with(".json"))) {
    const JsonTree tree = parse_json(text, path);
    for (const JsonValue member : tree.root()) {
      const std::string place = fmt::format("{}:{}", path, member.line());
      if (!tree.root().is(JsonValue::Kind::object) || !member.is_scalar())
        throw InputError(place + R"(: expected {"name in A": "name in B", ...})");
      add(place, without_padding(member.key()), without_padding(member.text()));
    }
  } else {
    read_lines(path, text);
  }
  if (rules_.empty())
    throw InputError(path + " maps no name; write lines of the form: name in A = name in B");
}

void NameMap::read_lines(const std::string& path, std::string_view text) {
  Columns columns;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::vector<std::string_view> cells = cells_in(line.substr(0, line.find('#')));
    // A title may stand above the names.
    if (cells.empty() || (cells.size() == 1 && rules_.empty() && !text.empty())) continue;
    if (const auto header = rules_.empty() ? header_of(line, cells) : std::nullopt) {
      columns = *header;
      continue;
    }
    const std::string place = fmt::format("{}:{}", path, number);
    if (!columns.fit(cells.size())) {
      if (columns.count > 2)
        throw InputError(fmt::format("{}: the header has {} cells, but this row has {}", place, columns.count,
                                     cells.size()));
      throw InputError(fmt::format("{}: expected two names, as in \"name in A = name in B\", but found {}{}",
                                   place, cells.size(), cells.size() > 2 ? "; a remark starts with #" : ""));
    }
    add(place, cells[columns.a], cells[columns.b]);
  }
}

void NameMap::add(const std::string& place, std::string_view from, std::string_view to) {
  const Rule& rule =
      rules_.try_emplace(lower_case(from), Rule{std::string(from), std::string(to)}).first->second;
  if (rule.to != to) {
    throw InputError(fmt::format("{}: {} is mapped to both {} and {}", place, shortened(from),
                                 shortened(rule.to), shortened(to)));
  }
}

const NameMap::Rule* NameMap::use(const std::string& name) {
  const auto found = rules_.find(lower_case(name));
  if (found == rules_.end()) return nullptr;
  found->second.is_used = true;
  return &found->second;
}

void NameMap::share_layers(ModuleClasses own, NameMap& other, ModuleClasses others) {
  if (!layers_) return;
  other.layers_ = layers_;
  // msprobe takes the names of the run under test.
  const bool is_ours = layers_->adopt(std::move(own)) > other.layers_->adopt(std::move(others));
  (is_ours ? other.layers_ : layers_).reset();
}

std::optional<std::pair<std::string, std::string>> NameMap::call_in_b(const std::string& module,
                                                                      std::string_view op) {
  if (!layers_) return std::nullopt;
  const auto entry = parse_entry_name(op);
  const std::string name = "." + (entry ? std::string(entry->type) : plain_name(op));
  const std::string path = layers_->renamed(module + name);
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos || path == layers_->renamed(module) + name) return std::nullopt;
  return std::pair(path.substr(0, dot), plain_name(path.substr(dot + 1)));
}

std::optional<std::string> NameMap::operator_in_b(std::string_view op) {
  if (rules_.empty()) return std::nullopt;
  const auto entry = parse_entry_name(op);
  const Rule* rule = use(std::string(op));
  if (rule == nullptr && entry) rule = use(fmt::format("{}.{}", entry->kind, entry->type));
  if (rule == nullptr) rule = use(plain_name(op));
  if (rule == nullptr) return std::nullopt;
  // Such as "Functional.gelu", which stands for all of its calls.
  const bool lacks_number = entry && !parse_entry_name(rule->to);
  return plain_name(lacks_number ? rule->to.substr(rule->to.rfind('.') + 1) : rule->to);
}

std::string NameMap::module_in_b(const std::string& module) {
  if (layers_) return layers_->renamed(module);
  for (size_t end = module.size(); end != 0 && end != std::string::npos && !rules_.empty();
       end = module.rfind('.', end - 1)) {
    if (const Rule* rule = use(module.substr(0, end))) return rule->to + module.substr(end);
  }
  return module;
}

std::vector<std::string> NameMap::unused() const {
  if (layers_) return layers_->unused();
  std::vector<std::string> names;
  for (const auto& [key, rule] : rules_) {
    if (!rule.is_used) names.push_back(rule.from);
  }
  return names;
}

}  // namespace kautopsy::analysis::comparing
