// Reads MLIR's generic form, in which every operation has one syntax. All views are of the given text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/violation.h"

namespace kautopsy::simulator::mlir {

struct Operation;

struct Argument {
  std::string name;
  std::string_view type;
  std::string_view location;
};

struct Block {
  std::string_view label;
  std::vector<Argument> arguments;
  std::vector<Operation> operations;
};

using Region = std::vector<Block>;

struct Operation {
  std::string_view name;
  std::vector<Argument> results;
  std::vector<std::string> operands;
  std::vector<std::string_view> successors;
  std::map<std::string_view, std::string_view> attributes;  // with its properties
  std::vector<Region> regions;
  std::string_view location;

  // Empty if it has none.
  std::string_view attribute(std::string_view key) const;
  int64_t number(std::string_view key, int64_t otherwise = 0) const;
  std::vector<int64_t> numbers(std::string_view key) const;
  // Of a string or a symbol.
  std::string text(std::string_view key) const;
};

struct Module {
  std::vector<Operation> functions;
  std::map<std::string_view, std::string_view> aliases;
  std::map<std::pair<std::string, uint32_t>, std::string> source_lines;

  // Nothing unless it is one of `source_lines`.
  std::optional<SourceLine> line_at(std::string_view location) const;
  // The variable that a location is named for; empty if there is none.
  std::string name_at(std::string_view location) const;
};

// Throws Unsupported.
Module parse(std::string_view text);

// The number that the text starts with, in decimal or after "0x"; 0 if there is none.
uint64_t leading_integer(std::string_view text);

}  // namespace kautopsy::simulator::mlir
