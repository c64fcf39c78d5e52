// Takes the tensors of a binary dump into a launch.
#pragma once

#include <functional>

#include "importers/ascend/file.h"
#include "importers/ascend/names.h"
#include "importers/launch.h"

namespace kautopsy::importers {

struct TensorSink {
  std::function<SavedTensor(const StoredTensor&)> save;
  std::function<void(std::string_view cause)> complain;
};

// One that cannot be read is added without its contents.
void add_binary_tensors(const AscendFile& file, const TensorSink& sink, Launch& launch);

}  // namespace kautopsy::importers
