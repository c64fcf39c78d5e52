// The user's list of what A's operators and modules are called in B.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kautopsy::analysis::comparing {

class NameMap {
 public:
  // An empty path gives an empty map. Throws InputError with the line.
  explicit NameMap(const std::string& path);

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
};

}  // namespace kautopsy::analysis::comparing
