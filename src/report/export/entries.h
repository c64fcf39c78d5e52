// What `kautopsy export` chooses from a run, and what it calls each. docs/reference/export.md has the rules.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "analysis/recording.h"
#include "analysis/views.h"
#include "config/selection.h"
#include "model/tensor.h"

namespace kautopsy::report {

// A tensor at one moment.
struct ExportEntry {
  std::string name;  // safe as a file's name, and in JSON without escapes
  const store::ProcessFolder& folder;
  const analysis::TaskView& launch;
  const Tensor& tensor;
  std::string_view moment;
  const Contents& contents;
};

bool is_selected(Selector& selector, const analysis::TaskView& launch);

class ExportWalk {
 public:
  using Visit = std::function<void(const ExportEntry&)>;

  // Throws InputError for a bad pattern.
  ExportWalk(Selection selection, std::vector<std::string> tensor_patterns);

  // By rank, then in the order of the launches. Throws InputError if the folder is no run.
  void walk(const store::RunDirectory& run, const Visit& visit);

  // A sentence for each pattern or range that nothing met, with the nearest names.
  std::vector<std::string> unmatched() const;

  uint64_t inspected_launches = 0;
  std::set<std::string> damage;
  bool has_gaps = false;  // the run says that something was not inspected, or not recorded

 private:
  void walk_process(analysis::Recording& recording, const std::string& label, const Visit& visit);
  void walk_launch(const store::ProcessFolder& folder, const std::string& label,
                   const analysis::TaskView& launch, const Visit& visit);
  bool chooses(const Tensor& tensor);

  Selection selection_;
  std::vector<std::string> tensor_texts_;
  std::vector<Pattern> tensor_patterns_;
  std::set<Criterion> matched_;
  std::set<std::string> operator_names_;
  std::set<std::string> tensor_names_;
};

}  // namespace kautopsy::report
