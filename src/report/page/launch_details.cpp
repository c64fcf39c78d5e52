#include "report/page/launch_details.h"

#include "report/page/packing.h"
#include "report/text/launch_text.h"

namespace kautopsy::report {

int64_t LaunchDetails::add(const analysis::TaskView& launch, const store::ProcessFolder& folder,
                           bool is_important) {
  if (size_ > (is_important ? 4'000'000 : 3'000'000)) return 0;
  const TensorRows tensors = tensor_rows(launch.tensors, [&](const Tensor& tensor, const Contents& contents) {
    return painter_.picture(tensor, contents, saved_elements(folder, tensor, contents));
  });
  open_chunk_.push_back({{"text", text_of([&](Lines& out) { write_launch_details(out, launch); })},
                         {"tensors", tensors.rows},
                         {"tensors_left_out", tensors.left_out}});
  if (++count_ % per_chunk == 0) close_chunk();
  return count_;
}

void LaunchDetails::close_chunk() {
  const std::string chunk = packed(dump_for_page(open_chunk_));
  size_ += chunk.size();
  chunks_.push_back(chunk);
  open_chunk_.clear();
}

Json LaunchDetails::finish() {
  if (!open_chunk_.empty()) close_chunk();
  return chunks_;
}

}  // namespace kautopsy::report
