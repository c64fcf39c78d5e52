// OpenCL loaders that load no layers, and so would not let kautopsy in.
#pragma once

#include <chrono>
#include <optional>
#include <set>

#include "cli/child.h"
#include "store/files.h"

namespace kautopsy::cli {

// The loader that a program gets by default, if it is one of those.
std::optional<store::Path> default_loader_without_layers();

// Puts the loader in `folder` before such a default one. See adapters/opencl/front.
void put_layers_in_front(const store::Path& folder, Environment& variables);

// Finds the loaders that a program has brought along, where ours cannot get in front.
class LoaderWatch {
 public:
  // It reads all of /proc, so it looks ever more rarely.
  void observe(const Child& program);
  // A sentence for each.
  std::vector<std::string> obstacles() const;

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  Clock::time_point next_look_;
  std::set<store::Path> seen_;
};

}  // namespace kautopsy::cli
