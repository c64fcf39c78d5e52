// How far a long job has come, on standard error. It shows only on a terminal, and only after half a second.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace kautopsy {

// For one thread. The line is erased when this goes.
class ProgressLine {
 public:
  // `checkpoint` is called ten times a second, also without a terminal, and may throw to stop the job.
  ProgressLine(std::string activity, uint64_t total, std::function<void()> checkpoint = {});
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // In the unit of `total`. It is cheap enough for every launch, and 0 only shows that the job lives.
  void advance(uint64_t amount = 1);

 private:
  void draw(std::chrono::nanoseconds elapsed);

  std::string activity_;
  uint64_t total_;
  std::function<void()> checkpoint_;
  uint64_t done_ = 0;
  std::chrono::nanoseconds start_;
  std::chrono::nanoseconds last_tick_;
  bool is_drawn_ = false;
};

}  // namespace kautopsy
