// What the Python side calls when it runs a compiled region's inputs through the uncompiled operators.
#include "probe/blocks.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "torch/operation.h"

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

// reruns.py has the same.
struct TorchRerun {
  const char* problem;
  const char* op;
  const char* node;
  const char* module;
  const char* dtype;
  const abi::Frame* frames;
  size_t frame_count;
  const double* ingredients;
  size_t ingredient_count;
  uint8_t value;
  uint8_t given;  // a bit for each Special in the operator's inputs
};

// A later block may ask for it.
int kautopsy_torch_may_seek_nonfinite() {
  return probe::process_config().watch.nonfinite || probe::block_number() != 0 ? 1 : 0;
}

int kautopsy_torch_is_synchronous() { return probe::process_config().sync ? 1 : 0; }

Id kautopsy_torch_take_error_of_region() { return take_error_of_region(); }

void kautopsy_torch_record_rerun(Id incident, const TorchRerun* found) {
  probe::guarded([&] {
    Nonfinite facts{.value = static_cast<Special>(found->value), .tensor = "result"};
    Tensor& result = facts.tensors.emplace_back(Tensor{facts.tensor, Role::output});
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      if (name_of(dtype) == found->dtype) result.dtype = dtype;
    }
    for (const Special value : specials) {
      if (((found->given >> static_cast<int>(value)) & 1) != 0) facts.ancestors.push_back({.value = value});
    }
    for (const double number : std::span(found->ingredients, found->ingredient_count))
      facts.ingredients.push_back({.value = number});
    probe::record_rerun({incident, found->problem, found->op, found->node, 0, std::move(facts)},
                        stack_of({found->frames, found->frame_count}, found->module));
  });
}
}
