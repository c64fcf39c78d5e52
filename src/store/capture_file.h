// A capture is a folder: one segment with the launch and its definitions, and their blobs.
#pragma once

#include <string>
#include <vector>

#include "store/catalog.h"
#include "store/definition.h"

namespace kautopsy::store {

// The folder appears only when it is whole.
class CaptureWriter {
 public:
  explicit CaptureWriter(Path folder);

  const BlobFolder& blobs() const { return blobs_; }
  // Returns the folder's name, which ends in a number if another capture of the launch was finished first.
  std::string finish(const Capture& capture, const DefinitionRef& task);

 private:
  Path folder_;
  Draft draft_;
  BlobFolder blobs_;
};

class CaptureFile {
 public:
  static bool is_capture(const Path& folder);

  // Throws InputError with the cause if the records are truncated, damaged, incomplete or newer.
  // Afterwards every id in them can be looked up. Blobs are checked as they are read.
  explicit CaptureFile(const Path& folder);

  const Path& folder() const { return folder_; }
  const Capture& capture() const { return capture_; }
  const Catalog& catalog() const { return catalog_; }
  const BlobFolder& blobs() const { return blobs_; }
  const Task& task() const { return get<Task>(capture_.task); }
  const Kernel& kernel() const { return get<Kernel>(task().kernel); }
  const Program& program() const { return get<Program>(kernel().program); }
  const Device& device() const { return get<Device>(get<Stream>(task().stream).device); }
  const Allocation& allocation(Id id) const { return get<Allocation>(id); }
  const Storage& storage_of(Id allocation) const;

  // What is wrong with the blobs, one line each.
  std::vector<std::string> check_blobs() const;

 private:
  template <class T>
  const T& get(Id id) const {
    const T* value = catalog_.find<T>(id);
    if (value == nullptr) reject("a record that it names is missing");
    return *value;
  }
  void validate() const;
  [[noreturn]] void reject(std::string_view cause) const;

  Path folder_;
  BlobFolder blobs_;
  Capture capture_;
  Catalog catalog_;
};

}  // namespace kautopsy::store
