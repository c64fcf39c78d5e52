#include "base/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace kautopsy {
namespace {

constexpr std::chrono::milliseconds progress_period(100);
constexpr std::chrono::milliseconds progress_delay(500);
constexpr std::string_view erase_line = "\r\x1b[K";

// A fifth of the cost of the exact clock.
std::chrono::nanoseconds coarse_now() {
  timespec now{};
  static_cast<void>(clock_gettime(CLOCK_MONOTONIC_COARSE, &now));
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb"))
    return false;
  // A job in the background must not write over the prompt.
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground <= 0 || foreground == getpgrp();
}

void put_on_terminal(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

ProgressLine::ProgressLine(std::string activity, uint64_t total, std::function<void()> checkpoint)
    : activity_(std::move(activity)),
      total_(total),
      checkpoint_(std::move(checkpoint)),
      start_(coarse_now()),
      last_tick_(start_) {}

ProgressLine::~ProgressLine() {
  if (is_drawn_) put_on_terminal(erase_line);
}

void ProgressLine::advance(uint64_t amount) {
  done_ += amount;
  const std::chrono::nanoseconds now = coarse_now();
  if (now - last_tick_ < progress_period) return;
  last_tick_ = now;
  if (checkpoint_) checkpoint_();
  if (now - start_ >= progress_delay && can_redraw()) draw(now - start_);
}

void ProgressLine::draw(std::chrono::nanoseconds elapsed) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  std::string text = fmt::format("{}kautopsy: {}, {:.0f} s", erase_line, activity_, seconds);
  if (total_ != 0 && done_ != 0) {
    const double share = std::min(static_cast<double>(done_) / static_cast<double>(total_), 0.99);
    text += fmt::format(", {:.0f}%, about {:.0f} s left", 100 * share, (seconds / share) - seconds);
  }
  put_on_terminal(text);
  is_drawn_ = true;
}

}  // namespace kautopsy
