// Saved tensors as .npy and safetensors. Their contents only ever pass through in pieces.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "report/export/entries.h"

namespace kautopsy::report {

// Called between pieces of work. It throws to end the export.
using Checkpoint = std::function<void()>;

// Contents that were read once, and found to match their hash and their shape.
class SavedArray {
 public:
  // Throws InputError if they do not.
  SavedArray(const ExportEntry& entry, const Checkpoint& checkpoint);

  void append_to(store::File& file, const Checkpoint& checkpoint) const;

  DType dtype;
  std::vector<uint64_t> shape;  // of an unfinished tensor: one axis, with the elements that arrived
  uint64_t bytes = 0;

 private:
  store::Path folder_;
  std::string hash_;
  uint64_t stored_bytes_ = 0;  // an unfinished tensor may end inside an element
};

std::string npy_file_name(const std::string& name, DType dtype);
void write_npy(const SavedArray& array, store::File& file, const Checkpoint& checkpoint);

class Safetensors {
 public:
  // Throws std::length_error once the header is too large for the format.
  void add(const std::string& name, SavedArray array);
  void write(store::File& file, const Checkpoint& checkpoint) const;

 private:
  std::map<std::string, SavedArray> arrays_;
  uint64_t header_bound_ = 0;
};

}  // namespace kautopsy::report
