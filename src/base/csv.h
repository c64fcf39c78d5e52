// CSV as programs and spreadsheets write it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/text_file.h"

namespace kautopsy {

struct CsvRow {
  uint64_t line = 0;
  char separator = ',';
  std::vector<std::string> cells;  // trimmed
  bool is_unfinished = false;      // the file ends without a line break
};

// The separator is a comma, semicolon, tab or bar: that which gives the first row that `is_table` accepts.
// Rows before that one, comments and empty rows are left out.
void read_csv_rows(TextInput& input, const std::function<bool(const CsvRow&)>& is_table,
                   const std::function<void(const CsvRow&)>& visit);

}  // namespace kautopsy
