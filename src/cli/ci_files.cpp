#include "cli/ci_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "report/export/baseline.h"
#include "report/export/sarif.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"

namespace kautopsy::cli {
namespace {

template <class Write>
void with_ci_file(const std::string& path, const Write& write) {
  if (path.empty()) return;
  try {
    const store::Path file = std::filesystem::absolute(path);
    std::filesystem::create_directories(file.parent_path());
    write(file);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot write to {}: {}", path, error.code().message()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot write to {}: {}", path, error.what()));
  }
}

// A flag that lacks its file takes the program's name for one.
void vacate_sarif(const store::Path& file) {
  const auto status = std::filesystem::symlink_status(file);
  if (std::filesystem::exists(status)) {
    if (!std::filesystem::is_regular_file(status)) throw InputError("it is no plain file");
    std::string start(kibibyte, '\0');
    start.resize(std::ifstream(file).read(start.data(), std::ssize(start)).gcount());
    if (!start.empty() && (!start.starts_with('{') || start.find("sarif") == std::string::npos))
      throw InputError("it exists, and is no SARIF");
  }
  store::write_file(file, "");
  std::filesystem::remove(file);
}

// The user's rules and comments stay. Tests that run side by side take turns.
size_t add_rules(const store::Path& path, const std::vector<Suppression>& rules) {
  if (std::filesystem::is_other(path)) throw InputError("it is no plain file");
  // Unlike a run, it is for others to read.
  std::ofstream(path, std::ios::app).close();
  store::File file(path, O_WRONLY | O_APPEND);
  flock(file.descriptor(), LOCK_EX);
  std::vector<Suppression> known = read_suppressions(path).rules;
  for (Suppression& rule : known) rule.own_line = 0;
  const std::string old = store::read_file(path, mebibyte);
  if (old.find('\0') != std::string::npos) throw InputError("rules can only be added to UTF-8");
  std::string text = old.empty() || old.ends_with('\n') ? "" : "\n";
  size_t added = 0;
  for (const Suppression& rule : rules) {
    if (std::ranges::count(known, rule) > 0) continue;
    text += suppression_text(rule) + (old.ends_with("\r\n") ? "\r\n" : "\n");
    ++added;
  }
  if (old.size() + text.size() > mebibyte) throw InputError("it would pass the limit of 1M");
  if (added > 0) file.append(text);
  return added;
}

}  // namespace

void CiFiles::prepare() const {
  with_ci_file(sarif, vacate_sarif);
  with_ci_file(suppressions, [](const store::Path& file) { add_rules(file, {}); });
}

void CiFiles::write(const analysis::Autopsy& autopsy) const {
  with_ci_file(sarif, [&](const store::Path& file) {
    store::write_file(file, report::sarif_of(autopsy, file.stem()));
  });
  with_ci_file(suppressions, [&](const store::Path& file) {
    const report::Baseline baseline = report::baseline_of(autopsy);
    const size_t added = add_rules(file, baseline.rules);
    report::Lines out(stderr);
    out.add("kautopsy: added {} to {}; use it with --suppressions", report::counted(added, "rule"),
            suppressions);
    if (baseline.unsuppressible > 0) {
      out.add("kautopsy: {} ended the program, and cannot be suppressed",
              report::counted(baseline.unsuppressible, "finding"));
    }
  });
}

}  // namespace kautopsy::cli
