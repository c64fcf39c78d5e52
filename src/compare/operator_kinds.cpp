#include "compare/operator_kinds.h"

#include <algorithm>
#include <array>

#include "config/values.h"
#include "model/imported.h"

namespace kautopsy::analysis::comparing {
namespace {

struct KindNames {
  Kind kind;
  std::string_view names;  // in lower case, without underscores and dimensions such as "2d"
};

constexpr std::array<KindNames, 14> kinds_by_name{{
    {Kind::moves,
     " amax amin bfloat16 broadcastto cast cat chunk clone concat constantpadnd contiguous copy cpu cuda "
     "detach "
     "double embedding expand expandas fill flatten flip float full fulllike gather getitem half hstack "
     "identity "
     "index indexselect maskedfill max maximum maxpool min minimum narrow npu ones oneslike pad permute "
     "pinmemory "
     "repeat repeatinterleave reshape roll select selectbackward setitem slice slicebackward split squeeze "
     "stack "
     "t tile to tocopy transdata transpose tril triu type typeas unbind unsqueeze view vstack where zero "
     "zeros zeroslike filldiagonal indexcopy indexfill indexput indexputimpl maskedscatter put scatter "},
    {Kind::adopts, " astensor fromfile fromnumpy liftfresh liftfreshcopy set tensor "},
    {Kind::allocates,
     " empty emptylike emptypermuted emptystrided emptywithformat newempty newemptystrided resize resizeas "},
    {Kind::adds,
     " abs add addcmul addn biasadd clamp clampmax clampmin clip cumsum elu gelu hardswish hardtanh iadd "
     "indexadd "
     "isub leakyrelu lerp mish neg radd reducesum relu relu6 rsub scatteradd sigmoid silu softplus sub sum "
     "tanh "},
    {Kind::averages, " adaptiveavgpool avgpool mean reducemean "},
    {Kind::multiplies, " imul mul muls norm linalgvectornorm rmul sqrt square "},
    {Kind::contracts,
     " addbmm addmm addmv baddbmm batchmatmul bmm conv convolution convtranspose dense dot einsum linear "
     "matmul mm "
     "mv "},
    {Kind::exponentiates,
     " cos crossentropy crossentropyloss exp logsoftmax logsumexp scaleddotproductattention sin softmax "},
    {Kind::normalises, " batchnorm groupnorm instancenorm layernorm nativelayernorm rmsnorm std var "},
    {Kind::divides,
     " acos addcdiv asin atan2 div fusedadagrad fusedadam fusedadamw itruediv log log10 log1p log2 pow "
     "realdiv "
     "reciprocal rsqrt rtruediv tan truediv "},
    {Kind::decides,
     " adaptivemaxpoolbackward argmax argmin argsort bucketize ceil eq fakequantizepertensoraffine floor "
     "floordivide fmod frac ge gt hardswishbackward hardtanhbackward histc le leakyrelubackward lt "
     "maxpoolwithindicesbackward ne nonzero prelukernelbackward remainder round searchsorted sgn sign sort "
     "thresholdbackward topk trunc unique unique2 "},
    {Kind::solves,
     " cholesky det inverse linalgcholesky linalgdet linalgeig linalgeigh linalginv linalglstsq linalgpinv "
     "linalgqr linalgsolve linalgsolvetriangular linalgsvd qr svd "},
    {Kind::random,
     " alphadropout bernoulli cauchy dropout exponential featuredropout geometric lognormal multinomial "
     "nativedropout normal poisson rand randint randintlike randlike randn randnlike random randperm rrelu "
     "uniform "},
    {Kind::collective, " hcomallgather hcomallreduce hcombroadcast hcomreceive hcomreducescatter "},
}};

bool is_listed(std::string_view names, const std::string& name) {
  return names.find(' ' + name + ' ') != std::string_view::npos;
}

}  // namespace

std::string plain_name(std::string_view op) {
  if (const auto entry = parse_entry_name(op)) op = entry->type;
  if (const size_t colons = op.rfind("::"); colons != std::string_view::npos) op.remove_prefix(colons + 2);
  while (op.starts_with('_')) op.remove_prefix(1);
  while (op.ends_with('_')) op.remove_suffix(1);
  return lower_case(op);
}

Kind kind_named(std::string_view type) {
  std::string name = lower_case(type);
  std::erase(name, '_');
  if (name.starts_with("foreach")) name.erase(0, std::string_view("foreach").size());
  for (const char* mark : {"1d", "2d", "3d", "v2", "v3"}) {
    if (const size_t at = name.find(mark); at != std::string::npos) name.erase(at, 2);
  }
  const auto* found =
      std::ranges::find_if(kinds_by_name, [&](const KindNames& one) { return is_listed(one.names, name); });
  if (found != kinds_by_name.end()) return found->kind;
  if (name.find("backward") != std::string::npos || name.ends_with("grad")) return Kind::derives;
  return Kind::general;
}

bool is_incidental(std::string_view parameter, std::string_view text) {
  const std::string name(parameter.substr(parameter.rfind('.') + 1));
  if (is_listed(
          " async_op copy cudnn_enable cudnn_enabled device dtype generator group half_to_float inplace "
          "input_dtype layout memory_format non_blocking pin_memory requires_grad shape size timeout ",
          name))
    return true;
  // Dumps have them by position.
  return std::ranges::any_of(std::array{"torch.", "mindspore.", "cuda", "npu", "cpu", "an object"},
                             [&](const char* start) { return text.starts_with(start); });
}

}  // namespace kautopsy::analysis::comparing
