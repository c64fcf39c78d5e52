#pragma once

#include "store/files.h"

namespace kautopsy::testing {

// An empty folder that goes with the object.
struct Scratch : store::Draft {
  Scratch() : Draft(std::filesystem::temp_directory_path()) { store::create_private_folders(path()); }
};

}  // namespace kautopsy::testing
