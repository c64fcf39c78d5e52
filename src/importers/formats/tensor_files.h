// Files that hold one tensor. What they return points into `bytes`. Nothing in them is ever run.
#pragma once

#include "importers/formats/dump_files.h"
#include "importers/formats/stored_tensor.h"

namespace kautopsy::importers {

// NumPy lacks some types, which are saved as raw bytes or as float32. `declared` tells what those are.
StoredTensor parse_npy(std::string_view bytes, DType declared);

// What torch.save() writes for a tensor, as an archive or in its older form.
StoredTensor parse_torch_file(const Path& path, std::string_view bytes);

}  // namespace kautopsy::importers
