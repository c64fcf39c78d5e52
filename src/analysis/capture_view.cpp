#include "analysis/capture_view.h"

#include <algorithm>

#include "analysis/resolver.h"

namespace kautopsy::analysis {

CaptureView view_of(const store::CaptureFile& capture, Symbols& symbols) {
  Resolver resolver(capture.catalog(), capture.blobs(), std::make_shared<Process>(), symbols);
  const auto path_of = [&](const std::string& blob) {
    return blob.empty() ? store::Path() : capture.blobs().path_of(blob);
  };
  CaptureView view{.folder = capture.folder(),
                   .reason = capture.capture().reason,
                   .launch = resolver.task(capture.task(), Progress::unknown),
                   .program = program_view(capture.program(), capture.blobs(), [](const std::string&) {})};
  for (const Unit& unit : capture.program().units) view.source_files.push_back(path_of(unit.blob));
  for (const Storage& storage : capture.capture().storages) {
    StorageView stored{storage, resolver.allocation(storage.allocation), "", path_of(storage.input_blob),
                       path_of(storage.output_blob)};
    for (const ArgumentView& argument : view.launch.arguments) {
      const Allocation* root = capture.catalog().root_of(argument.argument.allocation);
      const bool points_there =
          std::ranges::count(argument.pointers, storage.allocation,
                             [](const PointerView& one) { return one.pointer.allocation; }) > 0;
      if (points_there || (root != nullptr && root->id == storage.allocation))
        stored.arguments += (stored.arguments.empty() ? "" : ", ") + argument.parameter.name;
    }
    if (stored.arguments.empty()) stored.arguments = "(reached through a pointer)";
    view.storages.push_back(std::move(stored));
  }
  for (std::string& problem : capture.check_blobs())
    view.unchecked.push_back({view.launch.op, std::move(problem)});
  return view;
}

}  // namespace kautopsy::analysis
