// The stored form of what only imported runs have, under the rules of schema.h. Types 70 to 79 are theirs;
// 71 is in schema.h, since `run` writes it too.
#pragma once

#include "store/schema.h"

namespace kautopsy::store {

// A line of source as the dump quotes it. The files that a dump names are never opened.
struct QuotedLine {
  std::string file;
  uint32_t line = 0;
  std::string text;
};

template <>
struct Schema<QuotedLine> : Fields<70, &QuotedLine::file, &QuotedLine::line, &QuotedLine::text> {};

}  // namespace kautopsy::store
