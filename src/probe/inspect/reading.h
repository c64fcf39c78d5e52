// Turns a tensor's bytes on the host into what is recorded of it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "numeric/scan.h"
#include "probe/record/switches.h"
#include "store/tensor_folder.h"

namespace kautopsy::probe {

struct Reading {
  Contents contents;
  numeric::Marks marks;
};

// How much to learn of a tensor.
struct Depth {
  bool marks = false;
  bool hash = false;
  bool save = false;    // needs `hash`
  bool moments = true;  // else the statistics may have only their counts

  bool covers(const Depth& other) const {
    return (marks || !other.marks) && (hash || !other.hash) && (save || !other.save) &&
           (moments || !other.moments);
  }
};

Reading read_tensor(const numeric::View& view, Depth depth);

// Devices hash in a way of their own, which needs no order among their threads.
std::string device_hash_text(uint64_t hash);

// For packed data that comes in pieces, which may end inside an element. It keeps no piece in memory.
class ReadingInPieces {
 public:
  ReadingInPieces(DType dtype, Depth depth);

  void append(std::string_view bytes);
  Reading finish();

 private:
  void scan_whole_elements(std::string_view bytes);

  DType dtype_;
  Depth depth_;
  numeric::Accumulator accumulator_;
  store::Hasher hasher_;
  std::unique_ptr<store::TensorFolder::Writer> writer_;
  std::string partial_element_;
  uint64_t numbers_seen_ = 0;
  Reading reading_;
};

}  // namespace kautopsy::probe
