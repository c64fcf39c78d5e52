// The user's list of what A's operators and modules are called in B.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compare/layer_map.h"

namespace kautopsy::analysis::comparing {

class NameMap {
 public:
  // An empty path gives an empty map. Throws InputError with the line.
  explicit NameMap(const std::string& path);

  // msprobe's file does not say which run it is about, so it goes to the one that has more of its modules.
  bool has_layers() const { return layers_.has_value(); }
  void share_layers(ModuleClasses own, NameMap& other, ModuleClasses others);

  // The module and the operator's plain name, if a rule about layers names this operator.
  std::optional<std::pair<std::string, std::string>> call_in_b(const std::string& module,
                                                               std::string_view op);
  // The result is a plain name.
  std::optional<std::string> operator_in_b(std::string_view op);
  std::string module_in_b(const std::string& module);
  // The names that A does not have.
  std::vector<std::string> unused() const;

 private:
  struct Rule {
    std::string from;
    std::string to;
    bool is_used = false;
  };

  void read_lines(const std::string& path, std::string_view text);
  void add(const std::string& place, std::string_view from, std::string_view to);
  const Rule* use(const std::string& name);

  std::map<std::string, Rule> rules_;  // by `from` in lower case
  std::optional<LayerMap> layers_;
};

}  // namespace kautopsy::analysis::comparing
