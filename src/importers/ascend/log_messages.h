// The messages by which Ascend's runtime tells of a fault. Each has a part of what there is to know.
#pragma once

#include <vector>

#include "importers/ascend/log_lines.h"
#include "model/logged_fault.h"

namespace kautopsy::importers {

constexpr size_t max_log_messages = 100'000;
constexpr size_t max_log_speakers = 4096;

struct LogMessage {
  enum class Topic : uint8_t {
    opening,  // of another error's text
    core,
    cause,  // on the core before it
    kind,
    task,
    arguments,
    assertion,
    failed_call,  // any call after a fault fails with that fault's code
  };

  Topic topic = Topic::opening;
  Speaker speaker;
  LoggedFault facts;
  std::string chip;  // of a core
  std::optional<uint64_t>
      mark;  // a core's serial number, how often a task's id has wrapped, or a first argument
};

struct LogMessages {
  std::vector<LogMessage> all;  // in the order of their lines
  std::string first_error;      // of any sort that is Ascend's, with its line
  bool is_cut_short = false;    // by one of the limits above
};

LogMessages read_log_messages(const TextPieces& next);

}  // namespace kautopsy::importers
