// msprobe's layer_mapping.yaml: for each class of module, what its children are called in the other run.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kautopsy::analysis::comparing {

// The modules of a run by their paths. A class is empty where the run does not have it.
using ModuleClasses = std::map<std::string, std::string, std::less<>>;

class LayerMap {
 public:
  // Nothing if the YAML has no classes. Throws InputError with the line.
  static std::optional<LayerMap> parse(const std::string& path, std::string_view text);

  // For the run whose names it is to change. Returns how many of its rules that run has a module for.
  size_t adopt(ModuleClasses classes);
  // A path may end with the name of an operator.
  std::string renamed(std::string_view path);
  // Such as "ParallelMLP: dense_h_to_4h".
  std::vector<std::string> unused() const;

 private:
  using Children = std::map<std::string, std::string, std::less<>>;
  struct Choice {
    size_t size = 0;  // of the name that it replaces
    std::string to;
  };

  std::optional<Choice> choose(std::string_view parent, std::string_view rest);

  std::map<std::string, std::shared_ptr<const Children>> rules_;
  ModuleClasses classes_;
  bool knows_classes_ = false;
  std::set<std::pair<std::string, std::string>> used_;
};

}  // namespace kautopsy::analysis::comparing
