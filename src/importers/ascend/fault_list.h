// Puts each of Ascend's faults together from its messages, however often and in however many logs it is told.
#pragma once

#include <map>

#include "importers/ascend/log_messages.h"
#include "importers/formats/dump_files.h"

namespace kautopsy::importers {

constexpr size_t max_logged_faults = 200;

struct NoText : InputError {
  NoText() : InputError("it is no text") {}
};

class FaultList {
 public:
  // Returns why the file gave no fault, if it has other errors of Ascend's. Throws InputError.
  std::string read_file(const Path& file, ProgressLine& progress);
  void read_text(std::string_view text, uint32_t pid);

  // The earliest first.
  std::vector<LoggedFault> faults() const;
  const std::vector<std::pair<Path, std::string>>& problems() const { return problems_; }

 private:
  struct Draft {
    LoggedFault fault;
    std::optional<uint64_t> wraps;
    std::string chip;
    std::optional<uint64_t> serial;  // of its first core's report
  };

  void add_all(LogMessages messages, const Path& file);
  void add(LogMessage& message);
  void add_core(LogMessage& message);
  void add_task(LogMessage& message);
  void add_arguments(LogMessage& message);
  void add_assertions(std::span<const LogMessage> messages, const Path& file);
  void close(const Speaker& speaker);
  void keep(Draft draft);

  std::vector<Draft> kept_;
  std::map<Speaker, Draft> open_;
  std::map<Speaker, size_t> last_kept_;
  std::vector<size_t> in_this_log_;
  // The first of each pid, rank and device. Those that lack a pid or a rank sort last.
  std::map<std::tuple<bool, bool, uint32_t, std::optional<uint32_t>, std::optional<uint32_t>>, LoggedFault>
      failed_calls_;
  std::vector<std::pair<Path, std::string>> problems_;
  bool is_full_ = false;
};

}  // namespace kautopsy::importers
