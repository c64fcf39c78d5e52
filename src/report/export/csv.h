#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "report/export/entries.h"

namespace kautopsy::report {

// Without it, Excel reads a file in the local code page.
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

// A cell that a spreadsheet takes for text, and that is safe for a terminal.
std::string text_cell(std::string_view text);

// A table of statistics. It writes nothing until it has a row.
class CsvTable {
 public:
  explicit CsvTable(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  void add(const ExportEntry& entry, std::string_view name);
  void flush();

 private:
  std::function<void(std::string_view)> write_;
  std::string pending_;
  bool has_header_ = false;
};

}  // namespace kautopsy::report
