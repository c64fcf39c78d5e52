#include "cli/nvcc_flags.h"

#include <fmt/core.h>
#include <wordexp.h>

#include <CLI/StringTools.hpp>
#include <algorithm>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/text_file.h"

namespace kautopsy::cli {
namespace {

using Goal = NvccCall::Goal;
using Names = std::vector<std::string_view>;

// What steers only NVIDIA's code generator, its warnings, or a language feature that Clang always has.
const Names& ignored_switches() {
  static const Names names{"-G",
                           "--device-debug",
                           "-lineinfo",
                           "--generate-line-info",
                           "-m64",
                           "-use_fast_math",
                           "--use_fast_math",
                           "-extended-lambda",
                           "--extended-lambda",
                           "-expt-extended-lambda",
                           "--expt-extended-lambda",
                           "-expt-relaxed-constexpr",
                           "--expt-relaxed-constexpr",
                           "-forward-unknown-to-host-compiler",
                           "--forward-unknown-to-host-compiler",
                           "-forward-unknown-to-host-linker",
                           "--forward-unknown-to-host-linker",
                           "-forward-unknown-opts",
                           "--forward-unknown-opts",
                           "-Wno-deprecated-gpu-targets",
                           "--Wno-deprecated-gpu-targets",
                           "-Wreorder",
                           "--Wreorder",
                           "-Wext-lambda-captures-this",
                           "--Wext-lambda-captures-this",
                           "-res-usage",
                           "--resource-usage",
                           "-keep",
                           "--keep",
                           "-save-temps",
                           "--save-temps",
                           "-restrict",
                           "--restrict",
                           "-dlto",
                           "--dlink-time-opt",
                           "-extra-device-vectorization",
                           "--extra-device-vectorization",
                           "-allow-unsupported-compiler",
                           "--allow-unsupported-compiler",
                           "-src-in-ptx",
                           "--source-in-ptx",
                           "-err-no",
                           "--display-error-number",
                           "-nodlink",
                           "--no-device-link",
                           "-no-compress",
                           "--no-compress",
                           "-ewp",
                           "--extensible-whole-program"};
  return names;
}

const Names& ignored_options() {
  static const Names names{"-arch",
                           "--gpu-architecture",
                           "-code",
                           "--gpu-code",
                           "-gencode",
                           "--generate-code",
                           "-m",
                           "--machine",
                           "-maxrregcount",
                           "--maxrregcount",
                           "-Xptxas",
                           "--ptxas-options",
                           "-Xnvlink",
                           "--nvlink-options",
                           "-Xcudafe",
                           "-Xcicc",
                           "-Xfatbin",
                           "--fatbin-options",
                           "-cudart",
                           "--cudart",
                           "-cudadevrt",
                           "--cudadevrt",
                           "-t",
                           "--threads",
                           "-split-compile",
                           "--split-compile",
                           "-ftz",
                           "--ftz",
                           "-prec-div",
                           "--prec-div",
                           "-prec-sqrt",
                           "--prec-sqrt",
                           "-Werror",
                           "--Werror",
                           "-diag-suppress",
                           "--diag-suppress",
                           "-diag-warn",
                           "--diag-warn",
                           "-diag-error",
                           "--diag-error",
                           "-keep-dir",
                           "--keep-dir",
                           "-dopt",
                           "--dopt",
                           "-compress-mode",
                           "--compress-mode",
                           "-static-global-template-stub",
                           "--static-global-template-stub",
                           "-device-entity-has-hidden-visibility",
                           "--device-entity-has-hidden-visibility",
                           "-Ofc",
                           "--Ofast-compile"};
  return names;
}

const Names& refused_switches() {
  static const Names names{"-ptx",      "--ptx",      "-cubin", "--cubin", "-fatbin", "--fatbin",
                           "-optix-ir", "--optix-ir", "-ltoir", "--ltoir", "-cuda",   "--cuda"};
  return names;
}

// As a shell would split it, but without running anything.
Words words_of(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  wordexp_t split{};
  if (wordexp(text.c_str(), &split, WRDE_NOCMD) != 0)
    throw InputError(
        fmt::format("these flags have a quote that is not closed, or a character that needs one: {}", text));
  Words words(split.we_wordv, split.we_wordv + split.we_wordc);
  wordfree(&split);
  return words;
}

// Lists have commas between their items, and nvcc hands the items to a shell.
Words items_of(const std::string& list) {
  std::string text = list;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 2, "\\,") == 0) {
      text.erase(at, 1);
    } else if (text[at] == ',' && !text.starts_with("-Wl,") && !text.starts_with("\"-Wl,")) {
      text[at] = ' ';
    }
  }
  return words_of(text);
}

class Reader {
 public:
  explicit Reader(Words words) : words_(words.begin(), words.end()) {}

  NvccCall read() {
    while (!words_.empty()) {
      word_ = std::move(words_.front());
      words_.pop_front();
      if (!word_.starts_with('-')) {
        call_.inputs.push_back(word_);
      } else if (!read_switch() && !read_dependency_flag() && !read_option() && !read_search_option() &&
                 !read_host_flag()) {
        throw InputError(fmt::format(
            "nvcc has no flag {} that kautopsy knows; give a flag for the host's compiler with -Xcompiler",
            word_));
      }
    }
    return std::move(call_);
  }

 private:
  bool is(const Names& names) const { return std::ranges::find(names, word_) != names.end(); }

  // A name of one letter may be joined to its value.
  std::optional<std::string> value_of(const Names& names, bool may_be_joined = false) {
    if (is(names)) {
      if (words_.empty()) throw InputError(word_ + " needs a value");
      std::string value = std::move(words_.front());
      words_.pop_front();
      return value;
    }
    for (const std::string_view name : names) {
      if (!word_.starts_with(name)) continue;
      if (word_[name.size()] == '=') return word_.substr(name.size() + 1);
      if (may_be_joined && name.size() == 2) return word_.substr(name.size());
    }
    return std::nullopt;
  }

  bool read_switch() {
    const std::vector<std::pair<Names, std::function<void()>>> switches{
        {ignored_switches(), [] {}},
        {{"-c", "--compile", "-dw", "--device-w"}, [&] { call_.goal = Goal::objects; }},
        {{"-dc", "--device-c"},
         [&] { std::tie(call_.goal, call_.is_relocatable) = std::pair(Goal::objects, true); }},
        {{"-dlink", "--device-link"}, [&] { call_.goal = Goal::device_link; }},
        {{"-lib", "--lib"}, [&] { call_.goal = Goal::archive; }},
        {{"-link", "--link"}, [&] { call_.goal = Goal::program; }},
        {{"-E", "--preprocess"}, [&] { call_.goal = Goal::preprocessed; }},
        {{"-V", "--version"}, [&] { call_.goal = Goal::version; }},
        {{"-h", "--help"}, [&] { call_.goal = Goal::help; }},
        {{"-shared", "--shared"}, [&] { call_.linker.emplace_back("-shared"); }},
        {{"-g", "--debug"}, [&] { call_.has_debug_information = true; }},
        {{"-w", "--disable-warnings"}, [&] { call_.host.emplace_back("-w"); }},
        {{"-v", "--verbose"}, [&] { call_.is_verbose = true; }},
        {{"-dryrun", "--dryrun"}, [&] { call_.is_verbose = call_.is_dry_run = true; }},
        {{"-run", "--run"}, [&] { call_.runs = true; }},
        {refused_switches(), [&] {
           throw InputError(word_ + " cannot be honoured: kautopsy nvcc makes code for the host only");
         }}};
    const auto found = std::ranges::find_if(switches, [&](const auto& one) { return is(one.first); });
    if (found != switches.end()) found->second();
    return found != switches.end();
  }

  bool read_dependency_flag() {
    Words& flags = call_.dependencies;
    if (is({"-M", "--generate-dependencies", "-MM", "--generate-nonsystem-dependencies"})) {
      call_.goal = Goal::dependencies;
      flags.emplace_back(is({"-M", "--generate-dependencies"}) ? "-M" : "-MM");
    } else if (is({"-MD", "--generate-dependencies-with-compile", "-MMD",
                   "--generate-nonsystem-dependencies-with-compile"})) {
      flags.emplace_back(is({"-MD", "--generate-dependencies-with-compile"}) ? "-MD" : "-MMD");
    } else if (is({"-MP", "--generate-dependency-targets"})) {
      flags.emplace_back("-MP");
    } else if (const auto file = value_of({"-MF", "--dependency-output"})) {
      flags.insert(flags.end(), {"-MF", *file});
    } else if (const auto target = value_of({"-MT", "--dependency-target-name"})) {
      flags.insert(flags.end(), {"-MT", *target});
    } else {
      return false;
    }
    return true;
  }

  void read_options_file(const std::string& path) {
    constexpr size_t most_files = 100;
    if (++files_read_ > most_files)
      throw InputError(fmt::format("{} is one of more than {} files of options", path, most_files));
    std::string text;
    try {
      text = read_text_file(path);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", path, error.what()));
    }
    const Words more = words_of(text);
    words_.insert(words_.begin(), more.begin(), more.end());
  }

  bool read_option() {
    const auto append = [](Words& to, const Words& more) { to.insert(to.end(), more.begin(), more.end()); };
    const std::vector<std::pair<Names, std::function<void(const std::string&)>>> options{
        {ignored_options(), [](const std::string&) {}},
        {{"-o", "--output-file"}, [&](const std::string& path) { call_.output = path; }},
        {{"-x", "--x"}, [&](const std::string& language) { call_.language = language; }},
        {{"-std", "--std"}, [&](const std::string& standard) { call_.standard = standard; }},
        {{"-ccbin", "--compiler-bindir"}, [&](const std::string& path) { call_.host_compiler = path; }},
        {{"-rdc", "--relocatable-device-code"},
         [&](const std::string& value) { call_.is_relocatable = value == "true"; }},
        {{"-fmad", "--fmad"}, [&](const std::string& value) { call_.fuses = value == "true"; }},
        {{"-Xcompiler", "--compiler-options"},
         [&](const std::string& list) { append(call_.host, items_of(list)); }},
        {{"-run-args", "--run-args"},
         [&](const std::string& list) { append(call_.run_arguments, items_of(list)); }},
        {{"-optf", "--options-file"}, [&](const std::string& path) { read_options_file(path); }},
        {{"-isystem", "--system-include"},
         [&](const std::string& path) { append(call_.preprocessor, {"-isystem", path}); }},
        {{"-include", "--pre-include"},
         [&](const std::string& path) { append(call_.preprocessor, {"-include", path}); }},
        {{"-Xlinker", "--linker-options"},
         [&](const std::string& list) {
           for (const std::string& item : items_of(list)) append(call_.inputs, {"-Wl," + item});
         }},
        {{"-default-stream", "--default-stream"}, [&](const std::string& value) {
           if (value == "per-thread")
             throw InputError(
                 "--default-stream per-thread cannot be honoured: name cudaStreamPerThread in the calls");
         }}};
    return std::ranges::any_of(options, [&](const auto& option) {
      const auto value = value_of(option.first);
      if (value) option.second(*value);
      return value.has_value();
    });
  }

  bool read_search_option() {
    const std::vector<std::pair<Names, Words*>> options{{{"-I", "--include-path"}, &call_.preprocessor},
                                                        {{"-D", "--define-macro"}, &call_.preprocessor},
                                                        {{"-U", "--undefine-macro"}, &call_.preprocessor},
                                                        {{"-L", "--library-path"}, &call_.inputs},
                                                        {{"-l", "--library"}, &call_.inputs},
                                                        {{"-O", "--optimize"}, &call_.host}};
    return std::ranges::any_of(options, [&](const auto& option) {
      auto value = value_of(option.first, true);
      if (!value) return false;
      const std::string flag(option.first.front());
      if (flag == "-D") {
        option.second->push_back(flag + CLI::detail::find_and_replace(*value, "\\,", ","));
      } else {
        for (const std::string& item : CLI::detail::split(*value, ',')) option.second->push_back(flag + item);
      }
      return true;
    });
  }

  // nvcc passes these on when it is told to, as CMake always does.
  bool read_host_flag() {
    if (word_.starts_with("-Wl,") || word_ == "-rdynamic" || word_.starts_with("-static-lib")) {
      call_.inputs.push_back(word_);
      return true;
    }
    const bool is_known = word_.starts_with("-f") || word_.starts_with("-W") || word_.starts_with("-m") ||
                          word_.starts_with("-g") || word_.starts_with("-pedantic") || word_ == "-pthread";
    if (is_known) call_.host.push_back(word_);
    return is_known;
  }

  std::deque<std::string> words_;
  std::string word_;
  size_t files_read_ = 0;
  NvccCall call_;
};

}  // namespace

NvccCall read_nvcc_flags(Words words) { return Reader(std::move(words)).read(); }

}  // namespace kautopsy::cli
