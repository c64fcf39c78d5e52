// The sources and headers of a launch's program, as far as the run has them.
#pragma once

#include <optional>
#include <span>

#include "model/type_names.h"
#include "store/blobs.h"

namespace kautopsy::analysis {

using TextLines = std::vector<std::string_view>;

// Lines may have any of the three kinds of ending.
TextLines split_lines(std::string_view text);
std::string_view without_margins(std::string_view line);

// Reads the texts when they are first asked for. Not thread-safe.
class ProgramSource {
 public:
  ProgramSource(Program program, store::BlobFolder blobs)
      : program_(std::move(program)), blobs_(std::move(blobs)) {}

  // None if a part is damaged, since the wrong line could then seem to be the only one.
  const std::vector<std::string>& texts() const;
  const TypeAliases& aliases() const;

  struct Line {
    std::string_view source;  // the whole text
    TextLines lines;
    size_t index = 0;
  };
  // The one line that a finding quotes as `text`. Directives may have changed its number.
  std::optional<Line> find_line(uint32_t number, std::string_view text) const;

 private:
  Program program_;
  store::BlobFolder blobs_;
  mutable std::optional<std::vector<std::string>> texts_;
  mutable std::optional<TypeAliases> aliases_;
};

}  // namespace kautopsy::analysis
