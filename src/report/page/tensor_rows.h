// Tensors as the page's tables list them, and where their elements come from.
#pragma once

#include "analysis/capture_view.h"
#include "base/progress_line.h"
#include "report/page/document.h"
#include "report/page/tensor_picture.h"

namespace kautopsy::report {

// Both give nothing if the elements are not there.
Elements saved_elements(const store::ProcessFolder& folder, const Tensor& tensor, const Contents& contents);
Elements captured_elements(const store::CaptureFile& capture, const Tensor& tensor, bool is_after);

// Reads tensors until it has read `budget` bytes.
class TensorPainter {
 public:
  TensorPainter(ProgressLine& progress, uint64_t budget) : progress_(progress), budget_(budget) {}

  // Null if the elements are missing, too many, damaged, or not those that the statistics describe.
  Json picture(const Tensor& tensor, const Contents& contents, const Elements& elements);

 private:
  ProgressLine& progress_;
  uint64_t budget_;
  std::map<std::tuple<std::string, DType, std::vector<uint64_t>>, Json> known_;
};

Json tensor_row(const Tensor& tensor, std::string_view moment, const Contents& contents);

struct TensorRows {
  Json rows = Json::array();
  uint64_t left_out = 0;
};

// A row for each tensor and moment that has contents. Those of the tensor named `subject` are never left out.
TensorRows tensor_rows(std::span<const Tensor> tensors,
                       const std::function<Json(const Tensor&, const Contents&)>& picture_of,
                       const std::optional<std::string>& subject = std::nullopt);

}  // namespace kautopsy::report
