#include "simulator/triton/mlir.h"

#include <fmt/core.h>

#include <charconv>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator::mlir {
namespace {

constexpr int max_nesting = 200;

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool is_at(std::string_view word) {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n"), rest_.size()));
      if (!rest_.starts_with("//")) return rest_.starts_with(word);
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
  }

  bool take(std::string_view word) {
    if (!is_at(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) fail();
  }

  // Up to one of the characters, outside of all brackets and strings.
  std::string_view until(std::string_view ends) {
    is_at("");
    size_t length = 0;
    for (int depth = 0; length < rest_.size(); ++length) {
      const char next = rest_[length];
      if (depth == 0 && ends.find(next) != std::string_view::npos) break;
      if (next == '"') length = end_of_string(length);
      if (rest_.substr(length).starts_with("->")) ++length;
      if (std::string_view("<([{").find(next) != std::string_view::npos) ++depth;
      if (std::string_view(">)]}").find(next) != std::string_view::npos && --depth < 0) fail();
    }
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  // With its escapes as they are.
  std::string_view raw_string() {
    if (!is_at("\"")) fail();
    const size_t end = end_of_string(0);
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  std::string string() {
    std::string text;
    const std::string_view raw = raw_string();
    for (size_t index = 0; index < raw.size(); ++index) {
      uint8_t byte = raw[index];
      if (byte == '\\' && raw[++index] != '\\') {
        const std::string_view digits = raw.substr(index++, 2);
        std::from_chars(digits.begin(), digits.end(), byte, 16);
      }
      text += static_cast<char>(byte);
    }
    return text;
  }

  // Calls `item` for each, up to the closing bracket.
  template <class Item>
  void list(std::string_view closing, const Item& item) {
    if (take(closing)) return;
    do item();
    while (take(","));
    expect(closing);
  }

  std::string_view location() {
    if (!take("loc(")) return "";
    const std::string_view inside = until(")");
    expect(")");
    return inside;
  }

  Operation operation(int depth) {
    if (depth > max_nesting) throw Unsupported(fmt::format("more than {} nested regions", max_nesting));
    Operation op;
    if (is_at("%")) list("=", [&] { add_results(op); });
    op.name = raw_string();
    expect("(");
    list(")", [&] { op.operands.emplace_back(until(",)")); });
    if (take("[")) list("]", [&] { op.successors.push_back(until(",]")); });
    if (take("<{")) list("}>", [&] { add_attribute(op); });
    if (take("(")) list(")", [&] { op.regions.push_back(region(depth)); });
    if (take("{")) list("}", [&] { add_attribute(op); });
    expect(":");
    until(" ");
    expect("->");
    size_t result = 0;
    const auto add_type = [&](std::string_view type) {
      if (result == op.results.size()) fail();
      op.results[result++].type = type;
    };
    if (take("(")) {
      list(")", [&] { add_type(until(",)")); });
    } else {
      add_type(until(" \n"));
    }
    op.location = location();
    return op;
  }

 private:
  [[noreturn]] void fail() const {
    throw Unsupported(fmt::format("IR in a form that kautopsy cannot read, at `{}`",
                                  rest_.substr(0, std::min<size_t>(rest_.find('\n'), 60))));
  }

  size_t end_of_string(size_t start) const {
    for (size_t index = start + 1; index < rest_.size(); index += rest_[index] == '\\' ? 2 : 1) {
      if (rest_[index] == '"') return index;
    }
    fail();
  }

  void add_results(Operation& op) {
    constexpr uint64_t most = 1 << 16;
    const std::string_view name = until(":, ");
    if (!take(":")) {
      op.results.push_back({std::string(name)});
      return;
    }
    const uint64_t count = std::min(leading_integer(until(", ")), most);
    for (uint64_t index = 0; index < count; ++index)
      op.results.push_back({fmt::format("{}#{}", name, index)});
  }

  void add_attribute(Operation& op) {
    const std::string_view key = until(" ,}");
    op.attributes[key] = take("=") ? until(",}") : "true";
  }

  void add_label(Block& block) {
    block.label = until("(:");
    if (take("(")) {
      list(")", [&] {
        const std::string_view name = until(":");
        expect(":");
        const std::string_view type = until(" ,)");
        block.arguments.push_back({std::string(name), type, location()});
      });
    }
    expect(":");
  }

  Region region(int depth) {
    Region blocks;
    expect("{");
    while (!take("}")) {
      if (is_at("^")) {
        add_label(blocks.emplace_back());
        continue;
      }
      if (blocks.empty()) blocks.emplace_back();
      blocks.back().operations.push_back(operation(depth + 1));
    }
    return blocks;
  }

  std::string_view rest_;
};

void read_aliases(Reader& reader, Module& module) {
  while (reader.is_at("#")) {
    const std::string_view name = reader.until(" ");
    reader.expect("=");
    if (name != "#source") {
      module.aliases[name] = reader.is_at("loc(") ? reader.location() : reader.until("\n");
      continue;
    }
    std::string file = reader.string();
    reader.expect(":");
    const auto line = static_cast<uint32_t>(leading_integer(reader.until(" ")));
    module.source_lines[{std::move(file), line}] = reader.string();
  }
}

std::string_view without_alias(const Module& module, std::string_view location) {
  const auto known = module.aliases.find(location);
  return known != module.aliases.end() ? known->second : location;
}

}  // namespace

uint64_t leading_integer(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  const bool is_hexadecimal = text.starts_with("0x");
  text.remove_prefix((is_negative ? 1 : 0) + (is_hexadecimal ? 2 : 0));
  uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, is_hexadecimal ? 16 : 10);
  return is_negative ? 0 - number : number;
}

std::string_view Operation::attribute(std::string_view key) const {
  const auto found = attributes.find(key);
  return found != attributes.end() ? found->second : "";
}

int64_t Operation::number(std::string_view key, int64_t otherwise) const {
  const std::string_view value = attribute(key);
  if (value == "true") return 1;
  return value.empty() ? otherwise : static_cast<int64_t>(leading_integer(value));
}

std::vector<int64_t> Operation::numbers(std::string_view key) const {
  std::vector<int64_t> all;
  const std::string_view array = attribute(key);
  for (size_t space = array.find(' '); space != std::string_view::npos; space = array.find(' ', space + 1))
    all.push_back(static_cast<int64_t>(leading_integer(array.substr(space + 1))));
  return all;
}

std::string Operation::text(std::string_view key) const {
  Reader reader(attribute(key));
  reader.take("@");
  return reader.is_at("\"") ? reader.string() : std::string(reader.until(""));
}

std::optional<SourceLine> Module::line_at(std::string_view location) const {
  for (int depth = 0; depth < max_nesting; ++depth) {
    Reader reader(without_alias(*this, location));
    if (!reader.is_at("\"")) break;
    std::string name = reader.string();
    if (reader.take("(")) {
      location = reader.until(")");
      continue;
    }
    if (!reader.take(":")) break;
    const auto line = static_cast<uint32_t>(leading_integer(reader.until(":")));
    const auto known = source_lines.find({name, line});
    if (known == source_lines.end()) break;
    reader.take(":");
    return SourceLine{std::move(name), line, static_cast<uint32_t>(leading_integer(reader.until(""))), "",
                      known->second};
  }
  return std::nullopt;
}

std::string Module::name_at(std::string_view location) const {
  Reader reader(without_alias(*this, location));
  const std::string name = reader.is_at("\"") ? reader.string() : "";
  return reader.is_at(":") ? "" : name;
}

Module parse(std::string_view text) {
  Module module;
  Reader reader(text);
  read_aliases(reader, module);
  Operation whole = reader.operation(0);
  read_aliases(reader, module);
  if (whole.regions.size() != 1 || whole.regions[0].size() != 1) throw Unsupported("IR that is no module");
  module.functions = std::move(whole.regions[0][0].operations);
  return module;
}

}  // namespace kautopsy::simulator::mlir
