#include "importers/ascend/fault_files.h"

#include <fmt/core.h>

#include <set>

#include "importers/ascend/exception_dumps.h"
#include "importers/ascend/fault_list.h"
#include "importers/formats/regex.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

void require_plain_file(const Path& file, const Path& root) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(resolved_inside(file, root), ignored))
    throw InputError("it is no plain file");
}

}  // namespace

std::optional<uint32_t> pid_of_log(const Path& file) {
  static const Regex name(R"(^plog-(\d{1,9})[_.])");
  return whole_number(name.group_in(file.filename().native()));
}

bool FaultFiles::add_dump(const Path& file) {
  const auto dump = fault_of_dump(file);
  if (dump) dumps_.push_back(*dump);
  return dump.has_value();
}

bool FaultFiles::add(const Path& file) {
  if (pid_of_log(file)) {
    logs_.push_back(file);
  } else if (is_among(lower_case(file.extension().native()), {".log", ".txt", ".out", ".err"})) {
    texts_.push_back(file);
  } else {
    // Huawei's tools leave what they have extracted beside a dump.
    return add_dump(file) || lower_case(file.filename().native()).starts_with("exception_info.");
  }
  return true;
}

std::vector<LoggedFault> FaultFiles::read(const Path& root, ProgressLine& progress,
                                          Problems& problems) const {
  FaultList list;
  const auto read_log = [&](const Path& file) {
    try {
      if (file != named_log_) require_plain_file(file, root);
      if (std::string reason = list.read_file(file, progress); !reason.empty())
        problems.emplace_back(file, std::move(reason));
    } catch (const NoText& error) {
      if (pid_of_log(file)) problems.emplace_back(file, error.what());
    } catch (const InputError& error) {
      problems.emplace_back(file, error.what());
    }
  };
  std::set<Path> logs(logs_.begin(), logs_.end());
  if (!named_log_.empty()) logs.insert(named_log_);
  // So that a mistyped folder is not read through.
  for (const Path& file : texts_) {
    if (!dumps_.empty() || file.parent_path() == root) logs.insert(file);
  }
  std::ranges::for_each(logs, read_log);
  problems.insert(problems.end(), list.problems().begin(), list.problems().end());

  std::vector<LoggedFault> dumps;
  for (const LoggedFault& dump : dumps_) {
    try {
      require_plain_file(dump.dump, root);
      dumps.push_back(dump);
    } catch (const InputError& error) {
      problems.emplace_back(dump.dump, error.what());
    }
  }
  std::ranges::sort(dumps, {}, [](const LoggedFault& dump) { return std::tie(dump.time, dump.dump); });
  if (dumps.size() > max_logged_faults) {
    problems.emplace_back(
        root, fmt::format("the exception dumps after the first {} are left out", max_logged_faults));
    dumps.resize(max_logged_faults);
  }
  std::vector<LoggedFault> faults = list.faults();
  std::ranges::move(join_dumps(dumps, faults), std::back_inserter(faults));
  if (const auto plog =
          std::ranges::find_if(logs, [](const Path& file) { return pid_of_log(file).has_value(); });
      faults.empty() && problems.empty() && plog != logs.end())
    problems.emplace_back(*plog, "it has no errors; Ascend writes those below log/debug/plog");
  return faults;
}

}  // namespace kautopsy::importers
