#include "store/capture_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.h"

namespace kautopsy::store {
namespace {

constexpr const char* records_name = "capture";

void add_with_needs(const DefinitionRef& definition, std::set<Id>& added, Batch& batch,
                    const BlobFolder& blobs) {
  if (!added.insert(definition->key()).second) return;
  for (const DefinitionRef& needed : definition->needs) add_with_needs(needed, added, batch, blobs);
  for (const BlobRef& blob : definition->blobs) blobs.write(*blob);
  definition->add_to(batch);
}

}  // namespace

CaptureWriter::CaptureWriter(Path folder)
    : folder_(std::move(folder)), draft_(folder_.parent_path()), blobs_(draft_.path()) {
  create_private_folders(draft_.path());
}

std::string CaptureWriter::finish(const Capture& capture, const DefinitionRef& task) {
  Batch batch;
  std::set<Id> added;
  add_with_needs(task, added, batch, blobs_);
  batch.add(capture);
  batch.save(draft_.path() / records_name);
  // Two threads may capture one launch at once, so only the renaming can tell that a name is free.
  Path target = folder_;
  for (int again = 1; !draft_.publish_unless_taken(target); ++again)
    target = fmt::format("{}.{}", folder_.native(), again);
  return target.filename();
}

bool CaptureFile::is_capture(const Path& folder) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(folder / records_name, ignored);
}

CaptureFile::CaptureFile(const Path& folder) : folder_(folder), blobs_(folder) {
  Segment segment(folder / records_name);
  catalog_.add_definitions(segment);
  catalog_.add_tasks(segment);
  std::vector<Capture> captures = segment.all<Capture>();
  if (!segment.problem().empty()) throw InputError(segment.problem());
  if (captures.size() != 1) reject("it does not describe one launch");
  capture_ = std::move(captures.front());
  validate();
}

void CaptureFile::reject(std::string_view cause) const {
  throw InputError(fmt::format("the capture {} is damaged: {}", folder_.string(), cause));
}

void CaptureFile::validate() const {
  const Task& launch = task();
  device();
  program();
  const size_t dimensions = launch.global_size.size();
  for (const auto* sizes : {&launch.local_size, &launch.global_offset}) {
    if (!sizes->empty() && sizes->size() != dimensions)
      reject("its sizes differ in their number of dimensions");
  }
  for (const Storage& storage : capture_.storages) allocation(storage.allocation);
  for (const Id id : launch.indirect_allocations) storage_of(id);
  for (const Argument& argument : launch.arguments) {
    if (argument.kind != ArgumentKind::memory) continue;
    storage_of(argument.allocation);
    if (argument.offset > allocation(argument.allocation).size)
      reject("an argument points outside its buffer");
  }
}

const Storage& CaptureFile::storage_of(Id allocation) const {
  const Allocation* root = catalog_.root_of(allocation);
  const auto storage =
      std::ranges::find(capture_.storages, root != nullptr ? root->id : 0, &Storage::allocation);
  if (root == nullptr || storage == capture_.storages.end()) reject("an argument has no buffer");
  return *storage;
}

std::vector<std::string> CaptureFile::check_blobs() const {
  std::set<std::string> hashes;
  for (const Unit& unit : program().units) {
    hashes.insert(unit.blob);
    for (const Header& header : unit.headers) hashes.insert(header.blob);
  }
  for (const Storage& storage : capture_.storages) hashes.insert({storage.input_blob, storage.output_blob});
  hashes.erase("");
  std::vector<std::string> problems;
  for (const std::string& hash : hashes) {
    try {
      blobs_.verify(hash);
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

}  // namespace kautopsy::store
