#include "model/operator_traits.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "model/imported.h"

namespace kautopsy {
namespace {

struct OperatorRow {
  Flow flow;
  ErrorGrowth error_growth;
  std::string_view names;
};

// Names are in lower case, without underscores, dimensions such as "2d" and versions such as "v2".
constexpr auto operator_rows = std::to_array<OperatorRow>({
    {Flow::moves, ErrorGrowth::moves,
     " aliascopy amax amin asstrided assign bfloat16 blockdiag broadcastto cast cat channelshuffle chunk "
     "clone columnstack concat concatd concatenate constantpadnd contiguous copy cpu cuda diag diagembed "
     "diagonalbackward diagonalscatter double dstack embedding expand expandas expanddims filldiagonal "
     "flatten flattendensetensors flip fliplr flipud float gather getitem half hstack identity im2col "
     "index indexcopy indexfill indexput indexputimpl indexselect maskedfill maskedscatter maskedselect "
     "max maximum maxpool memcpyasync min minimum movedim narrow narrowcopy npu numpy ones oneslike pack "
     "packpaddedsequence pad padcircular padenum padpackedsequence padsequence permute permutecopy "
     "pinmemory pixelshuffle pixelunshuffle put ravel repeat repeatinterleave reshape reshapeas roll "
     "rot90 scatter select selectbackward selectscatter setitem slice slicebackward sliced slicescatter "
     "split splitd splitv splitwithsizes squeeze stack stridedslice stridedsliced swapaxes t take "
     "takealongdim tensormove tile to tocopy transdata transpose transposed tril triu type typeas unbind "
     "unflatten unsafeindex unsqueeze viewas vstack where zero zeros zeroslike "},
    {Flow::moves, ErrorGrowth::general,
     " aminmax chunkcat cummax cummin fmax fmin kthvalue maxpoolwithindices median msort nantonum threshold "
     "todense "
     "splitwithsizescopy tosparse uniquedim "},
    {Flow::moves, ErrorGrowth::adds, " clamp clampmax clampmin clip relu "},
    {Flow::moves, ErrorGrowth::decides, " sort thresholdbackward topk unique unique2 "},
    {Flow::moves, ErrorGrowth::adopts, " liftfreshcopy "},
    {Flow::negates, ErrorGrowth::adds, " abs absolute neg negative "},
    {Flow::negates, ErrorGrowth::general, " copysign "},
    {Flow::fills, ErrorGrowth::moves,
     " fill filld fills fillscalar filltensor full fulllike newfull scalartensor "},
    {Flow::fills, ErrorGrowth::general, " const constant "},
    {Flow::adopts, ErrorGrowth::adopts,
     " astensor data fromfile fromnumpy getnext liftfresh newtensor set tensor variable "},
    {Flow::reinterprets, ErrorGrowth::moves, " bitcast view "},
    {Flow::reshapes, ErrorGrowth::moves, " coalesced detach recordstream rename requiresgrad setdata "},
    {Flow::allocates, ErrorGrowth::allocates,
     " empty emptylike emptypermuted emptystrided emptywithformat emptywithswappedmemory newempty "
     "newemptystrided resize resizeas "},
    {Flow::computes, ErrorGrowth::adds,
     " add addcmul addn biasadd cumsum elu gelu hardswish hardtanh iadd indexadd isub leakyrelu lerp mish "
     "radd reducesum relu6 rsub scatteradd sigmoid silu softplus sub sum tanh "},
    {Flow::computes, ErrorGrowth::averages, " adaptiveavgpool avgpool mean reducemean "},
    {Flow::computes, ErrorGrowth::multiplies, " imul linalgvectornorm mul muls norm rmul sqrt square "},
    {Flow::computes, ErrorGrowth::contracts,
     " addbmm addmm addmv baddbmm batchmatmul bmm conv convolution convtranspose dense dot einsum linear "
     "matmul mm mv "},
    {Flow::computes, ErrorGrowth::exponentiates,
     " cos crossentropy crossentropyloss exp logsoftmax logsumexp scaleddotproductattention sin softmax "},
    {Flow::computes, ErrorGrowth::normalises,
     " batchnorm groupnorm instancenorm layernorm nativelayernorm rmsnorm std var "},
    {Flow::computes, ErrorGrowth::divides,
     " acos addcdiv asin atan2 div fusedadagrad fusedadam fusedadamw itruediv log log10 log1p log2 pow "
     "realdiv reciprocal rsqrt rtruediv tan truediv "},
    {Flow::computes, ErrorGrowth::decides,
     " adaptivemaxpoolbackward argmax argmin argsort bucketize ceil eq fakequantizepertensoraffine floor "
     "floordivide fmod frac ge gt hardswishbackward hardtanhbackward histc le leakyrelubackward lt "
     "maxpoolwithindicesbackward ne nonzero prelukernelbackward remainder round searchsorted sgn sign "
     "trunc "},
    {Flow::computes, ErrorGrowth::solves,
     " cholesky det inverse linalgcholesky linalgdet linalgeig linalgeigh linalginv linalglstsq linalgpinv "
     "linalgqr linalgsolve linalgsolvetriangular linalgsvd qr svd "},
    {Flow::computes, ErrorGrowth::random,
     " alphadropout bernoulli cauchy dropout exponential featuredropout geometric lognormal multinomial "
     "nativedropout normal poisson rand randint randintlike randlike randn randnlike random randperm "
     "rrelu uniform "},
    {Flow::computes, ErrorGrowth::collective,
     " hcomallgather hcomallreduce hcombroadcast hcomreceive hcomreducescatter "},
});

constexpr std::string_view elementwise_names =
    " add addcdiv addcmul adds cos div exp gelu iadd imul isub itruediv lerp log mul muls pow radd realdiv "
    "reciprocal rmul rsqrt rsub rtruediv sigmoid silu sin sqrt square sub tanh truediv ";
constexpr std::string_view overwriting_names =
    " assign bernoulli cauchy copy exponential fill geometric lognormal normal random uniform zero ";
constexpr std::string_view faulting_names =
    " assertasync bernoulli binarycrossentropy bincount crossentropyloss ctcloss embedding embeddingbag "
    "gather index indexadd indexcopy indexfill indexput indexputimpl indexreduce indexselect "
    "maskedscatter maxunpool multilabelmarginloss multimarginloss multinomial nllloss nlllossforward "
    "nlllossnd onehot poisson put repeatinterleave scatter scatteradd scatterreduce take takealongdim "
    "unsafeindex ";
constexpr std::string_view method_names = " bfloat16 cpu cuda double float half npu numpy set t to type ";
constexpr std::string_view waiting_names = " isnonzero item localscalardense ";
// PyTorch resolves a tensor before it turns it into a list or an array.
constexpr std::string_view exporting_names = " resolveconj resolveneg ";
constexpr std::string_view testing_names =
    " eq ge greater greaterequal gt isclose isfinite isinf isnan isneginf isposinf isreal le less lessequal "
    "lt ne notequal signbit ";
constexpr std::string_view discarding_names = " hardtanh nanmean nanmedian nanquantile nansum relu6 ";
constexpr std::string_view masking_names =
    " argmax crossentropyloss exp exp2 expm1 logaddexp logcumsumexp logsumexp nllloss nlllossnd "
    "transformerencoderlayerfwd ";
constexpr std::string_view overflowing_names =
    " batchnorm bfloat16 cast copy cosh crossentropyloss cumprod exp exp2 expm1 float half mseloss prod sinh "
    "std to tocopy type typeas "
    "var ";
constexpr std::string_view dividing_names = " addcdiv div divide pow realdiv reciprocal truediv truedivide ";

bool has_name(std::string_view names, const std::string& name) {
  return names.find(' ' + name + ' ') != std::string_view::npos;
}

const OperatorRow* row_named(const std::string& name) {
  const auto* found =
      std::ranges::find_if(operator_rows, [&](const OperatorRow& row) { return has_name(row.names, name); });
  return found != operator_rows.end() ? found : nullptr;
}

std::string letters_and_digits(std::string_view type) {
  std::string name = lower_case(type);
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  return name;
}

std::string name_in_table(std::string_view type) {
  std::string name = letters_and_digits(type);
  for (const std::string_view prefix : {"foreach", "inplace"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  // As in ConcatV2D and AddExt, but not in Conv2D or GetNext.
  for (const std::string_view suffix : {"v2d", "ext"}) {
    if (!name.ends_with(suffix)) continue;
    if (std::string stem = name.substr(0, name.size() - suffix.size()); row_named(stem) != nullptr)
      return stem;
  }
  for (const char* mark : {"1d", "2d", "3d", "v2", "v3"}) {
    if (const size_t at = name.find(mark); at != std::string::npos) name.erase(at, 2);
  }
  return name;
}

Infinities infinities_of(const std::string& name, ErrorGrowth growth) {
  if (has_name(dividing_names, name)) return Infinities::at_poles;
  const bool is_polynomial = growth >= ErrorGrowth::adds && growth <= ErrorGrowth::contracts;
  return is_polynomial || has_name(overflowing_names, name) ? Infinities::by_overflow : Infinities::unknown;
}

Disposal disposal_of(const std::string& name, const OperatorTraits& traits) {
  if (traits.waits_for_device || has_name(exporting_names, name)) return Disposal::exports;
  if (has_name(testing_names, name)) return Disposal::tests;
  // A derivative is linear in its gradient, so it can only lose such a value by masking it.
  if (traits.flow == Flow::moves || traits.error_growth == ErrorGrowth::derives ||
      has_name(discarding_names, name))
    return Disposal::discards;
  const bool takes_masks = has_name(masking_names, name) || name.find("softmax") != std::string::npos ||
                           name.find("attention") != std::string::npos;
  return takes_masks ? Disposal::discards_neginf : Disposal::absorbs;
}

}  // namespace

OperatorTraits traits_of(std::string_view type) {
  const std::string name = name_in_table(type);
  OperatorTraits traits{.is_elementwise = has_name(elementwise_names, name),
                        .overwrites_first = has_name(overwriting_names, name),
                        .takes_only_shape = name.ends_with("like") || name.starts_with("new"),
                        .may_fault = has_name(faulting_names, name),
                        .waits_for_device = has_name(waiting_names, name),
                        .is_method = has_name(method_names, name)};
  if (const OperatorRow* row = row_named(name)) {
    traits.flow = row->flow;
    traits.error_growth = row->error_growth;
  } else if (name.find("backward") != std::string::npos || name.ends_with("grad")) {
    traits.error_growth = ErrorGrowth::derives;
  }
  traits.infinities = infinities_of(name, traits.error_growth);
  traits.disposal = disposal_of(name, traits);
  return traits;
}

std::string plain_name(std::string_view op) {
  if (const auto entry = parse_entry_name(op)) op = entry->type;
  if (const size_t colons = op.rfind("::"); colons != std::string_view::npos) op.remove_prefix(colons + 2);
  while (op.starts_with('_')) op.remove_prefix(1);
  while (op.ends_with('_')) op.remove_suffix(1);
  return lower_case(op);
}

std::string_view exchange_family(std::string_view type) {
  const std::string name = letters_and_digits(type);
  for (const std::string_view transfer : {"send", "recv", "receive"}) {
    if (name.find(transfer) != std::string::npos) return "transfer";
  }
  for (const std::string_view family :
       {"allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "gather", "scatter"}) {
    if (name.find(family) != std::string::npos) return family;
  }
  return {};
}

}  // namespace kautopsy
