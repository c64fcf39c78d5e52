// How an exception, or a parent, has ended a process. Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nonfinite.h"

namespace kautopsy {

// What an index counts.
enum class Indexed : uint8_t { rows, classes, elements, axis };

// The operator that last wrote to a tensor, apart from those that only copied it.
struct LastWriter {
  std::string op;
  Id stack = 0;
  uint64_t launch = 0;
  Source source = Source::computed;  // or upload, or unwritten
};

// An element that an operator has refused: a value that is not finite, or else an index.
struct BadValue {
  std::string tensor;
  std::optional<uint64_t> position;  // in row-major order
  std::optional<Special> special;
  int64_t index = 0;
  uint64_t limit = 0;
  Indexed indexed = Indexed::axis;
  uint32_t axis = 0;
  std::optional<LastWriter> writer;
};

// Belongs to an incident, which has the exception's text.
struct OperatorException {
  Id incident = 0;
  std::vector<Tensor> tensors;  // with `before`, where they could be read
  std::optional<BadValue> bad_value;
  // Not empty if the exception was caught and turned into text, as a worker does to pass it on. It is then a
  // finding only if a FatalException quotes all of these.
  std::vector<std::string> quotes;
};

// An exception that has ended a process, and that none of its own operators has raised.
struct FatalException {
  uint64_t time_ns = 0;  // since the epoch
  std::string text;
};

// A process has told its child to end.
struct Dismissal {
  uint64_t time_ns = 0;  // since the epoch
  uint32_t pid = 0;
};

}  // namespace kautopsy
