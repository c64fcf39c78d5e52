// The manual page and the shell's completion, which are made from the grammar so that they cannot part from
// it.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace kautopsy::cli {

struct OptionHelp {
  std::vector<std::string> flags;  // none for a positional argument
  std::string value_name;
  std::string help;
};

struct VerbHelp {
  std::string name;
  std::string help;
  bool takes_program = false;
  std::vector<OptionHelp> options;
};

std::string manual_page(const std::string& description, std::span<const VerbHelp> verbs);
std::string bash_completion(std::span<const VerbHelp> verbs);

}  // namespace kautopsy::cli
