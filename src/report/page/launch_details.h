#pragma once

#include "report/page/tensor_rows.h"

namespace kautopsy::report {

// The arguments and tensors of some launches, in chunks that the page unpacks one at a time.
class LaunchDetails {
 public:
  static constexpr int64_t per_chunk = 128;

  explicit LaunchDetails(ProgressLine& progress) : painter_(progress, 256 * mebibyte) {}

  // Returns its number counted from 1, or 0 if the page is full. Some room is kept for important launches.
  int64_t add(const analysis::TaskView& launch, const store::ProcessFolder& folder, bool is_important);
  Json finish();

 private:
  void close_chunk();

  TensorPainter painter_;
  Json chunks_ = Json::array();
  Json open_chunk_ = Json::array();
  int64_t count_ = 0;
  uint64_t size_ = 0;
};

}  // namespace kautopsy::report
