#include "model/kernel_names.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "model/operator_traits.h"

namespace kautopsy {
namespace {

// A kernel's type, and the operators of other names that use it, each between spaces.
constexpr auto users_of_kernels = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gather", " indexselect embedding index take "},
    {"gatherelements", " gather takealongdim "},
    {"scatterelements", " scatter scatteradd "},
    {"embeddingdensegrad", " embeddingbackward embeddingdensebackward "},
    {"matmul", " mm addmm linear "},
    {"batchmatmul", " bmm baddbmm matmul einsum "},
    {"realdiv", " div truedivide "},
    {"reducesum", " sum "},
    {"reducemean", " mean "},
    {"concatd", " cat "},
    {"pack", " stack "},
    {"cast", " to tocopy "},
    {"select", " where "},
    {"conv2d", " convolution "},
    {"nllloss", " crossentropyloss nlllossnd "},
    {"flashattentionscore", " scaleddotproductattention fusionattention "},
});

// Its words run together, and without a version: "GatherV3" is "gather".
std::string joined_words(std::string_view name) {
  std::string words = lower_case(name);
  std::erase(words, '_');
  const size_t last = words.find_last_not_of("0123456789");
  if (last != std::string::npos && last + 1 < words.size() && words[last] == 'v') words.resize(last);
  return words;
}

}  // namespace

bool may_launch(std::string_view op, std::string_view kernel) {
  std::string name = plain_name(op);
  if (name.starts_with("npu_")) name.erase(0, 4);
  name = joined_words(name);
  if (kernel.starts_with("te_")) kernel.remove_prefix(3);
  // A type of several words has capitals, as in RealDiv_HASH, or else underscores, as in reshape_and_cache_2.
  for (size_t end = 0; end < kernel.size();) {
    end = std::min(kernel.find('_', end + 1), kernel.size());
    const std::string type = joined_words(kernel.substr(0, end));
    const auto* const row =
        std::ranges::find(users_of_kernels, type, [](const auto& one) { return one.first; });
    if (type == name ||
        (row != users_of_kernels.end() && row->second.find(' ' + name + ' ') != std::string::npos))
      return true;
    if (std::isupper(static_cast<unsigned char>(kernel.front())) != 0) break;
  }
  return false;
}

}  // namespace kautopsy
