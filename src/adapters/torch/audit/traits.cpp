#include "torch/audit/traits.h"

#include <algorithm>

namespace kautopsy::pytorch {

AuditTraits audit_traits_of(std::string_view base, bool is_pointwise) {
  using probe::audit::Uniqueness;
  using Names = std::initializer_list<std::string_view>;
  const auto is_one_of = [&](Names names) { return std::ranges::count(names, base) != 0; };
  const auto has_one_of = [&](Names parts) {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return base.find(part) != std::string_view::npos; });
  };
  const bool is_optimizer = is_one_of({"_fused_adam", "_fused_adamw", "_fused_adagrad", "_fused_sgd"});
  AuditTraits traits{
      .is_elementwise = (is_pointwise && !is_one_of({"norm", "max", "powsum"})) || is_optimizer,
      .is_cast = is_one_of({"to", "_to_copy", "type_as", "copy"}),
      .is_range = is_one_of({"arange", "range"}),
      .is_addition = base == "add",
      .is_division = is_one_of({"div", "divide", "true_divide"}),
      .has_coordinates = has_one_of({"grid_sampler"}),
      .has_private_state = has_one_of({"mkldnn", "cudnn", "miopen"})};
  // Vectors have either sign, and pivots may be chosen in any way.
  if (is_one_of({"svd", "linalg_svd", "_linalg_svd", "linalg_eigh", "_linalg_eigh"}))
    traits.uniqueness = Uniqueness::spectrum;
  const bool is_factorisation =
      is_one_of({"qr", "linalg_qr", "geqrf", "linalg_eig", "linalg_eigvals", "linalg_lu", "_lu_with_info"}) ||
      has_one_of({"lu_factor", "ldl_factor"});
  // These mean something else in another type, or outside their own memory.
  const bool depends_on_type =
      is_one_of({"nan_to_num", "nextafter", "linalg_matrix_rank", "_amp_update_scale"}) ||
      has_one_of({"as_strided", "_amp_foreach", "quantize", "histc", "histogram"});
  // It takes the root of a difference that cancels, so half of the digits may go.
  const bool is_distance = is_one_of({"cdist", "_euclidean_dist"});
  if (is_factorisation || depends_on_type || is_distance) traits.uniqueness = Uniqueness::none;
  return traits;
}

}  // namespace kautopsy::pytorch
