#include "cli/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace kautopsy::cli {
namespace {

constexpr const char* manual_end = R"(.SH EXIT STATUS
If the program fails, its own status is passed on.
Otherwise the status is 66 for an error finding, 2 for a wrong command line or input file,
125 if kautopsy itself failed, and 0 if all is well.
.SH ENVIRONMENT
Most options of run are variables too, as KAUTOPSY_TIMEOUT is for \-\-timeout.
NO_COLOR turns the colours off.
.SH SEE ALSO
The whole manual is in the installation's share/doc/kautopsy/docs.
)";

// Bash takes a word that starts with a dash for an option of ours, up to the program's name.
constexpr const char* completion_form = R"(# Bash completion for kautopsy.
_kautopsy() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flags index
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '{} --bash-completion --help --manual --version' -- "$word")
    return
  fi
  for ((index = 2; index < COMP_CWORD; index++)); do
    [[ ${{COMP_WORDS[index]}} == -- ]] || continue
    ((index + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  done
  [[ $word == -* ]] || return
  case ${{COMP_WORDS[1]}} in
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$word")
}}
complete -o default -F _kautopsy kautopsy
)";

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    if (c == '-' || c == '\\') escaped += '\\';
    escaped += c == '\\' ? 'e' : c;
  }
  return escaped;
}

std::string synopsis_of(const VerbHelp& verb) {
  std::string words = "kautopsy " + verb.name + " [OPTIONS]";
  for (const OptionHelp& option : verb.options) {
    if (option.flags.empty()) words += " " + option.value_name;
  }
  return verb.takes_program ? words + " -- PROGRAM [ARGUMENTS...]" : words;
}

}  // namespace

std::string manual_page(const std::string& description, std::span<const VerbHelp> verbs) {
  std::string page = fmt::format(
      ".TH KAUTOPSY 1 \"\" \"kautopsy {}\"\n.SH NAME\nkautopsy \\- a debugger for accelerator programs\n"
      ".SH DESCRIPTION\n{}\n.SH COMMANDS\n",
      KAUTOPSY_VERSION, roff(description));
  for (const VerbHelp& verb : verbs) {
    page += fmt::format(".SS {}\n{}.\n", roff(synopsis_of(verb)), roff(verb.help));
    for (const auto& [flags, value_name, help] : verb.options) {
      page +=
          fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}.\n", roff(fmt::format("{}", fmt::join(flags, ", "))),
                      flags.empty() || value_name.empty() ? "" : " ", roff(value_name), roff(help));
    }
  }
  return page + manual_end;
}

std::string bash_completion(std::span<const VerbHelp> verbs) {
  std::vector<std::string> names;
  std::string cases;
  for (const VerbHelp& verb : verbs) {
    names.push_back(verb.name);
    std::vector<std::string> flags{"--help"};
    for (const OptionHelp& option : verb.options)
      flags.insert(flags.end(), option.flags.begin(), option.flags.end());
    cases += fmt::format("    {}) flags='{}' ;;\n", verb.name, fmt::join(flags, " "));
  }
  return fmt::format(completion_form, fmt::join(names, " "), cases);
}

}  // namespace kautopsy::cli
