#include "probe/inspect/operands.h"

#include <algorithm>

namespace kautopsy::probe {
namespace {

ParameterUse guess_use(const Parameter& parameter) {
  ParameterUse use{.name = parameter.name, .reads = true, .writes = parameter.space != "constant"};
  use.stores.computed = true;
  if (parameter.dtype == DType::unknown) return use;
  // A vector of three takes the room of four.
  use.element_size = size_of(parameter.dtype) * (parameter.lanes == 3 ? 4 : parameter.lanes);
  use.fields.push_back({.dtype = parameter.dtype, .lanes = parameter.lanes});
  return use;
}

Statistics counts_in_value(const Argument& argument, const Field& field) {
  const uint64_t lanes = field.lanes;
  if (!is_floating(field.dtype) || argument.kind != ArgumentKind::value ||
      field.offset + (lanes * size_of(field.dtype)) > argument.bytes.size())
    return {};
  return numeric::count_nonfinite({argument.bytes.data() + field.offset, field.dtype, {&lanes, 1}, {}});
}

bool holds_value(const Argument& argument, const ParameterUse& use, Special value) {
  return std::ranges::any_of(
      use.fields, [&](const Field& field) { return count_of(value, counts_in_value(argument, field)) > 0; });
}

uint64_t bit_of(size_t argument) { return argument < 64 ? uint64_t{1} << argument : 0; }

void narrow_to_field(const Field& field, const Carried& stores, Explanations& explanations) {
  explanations.lanes = field.lanes;
  explanations.reinterpreted_lanes = 0;
  for (uint64_t lane = 0; lane < std::min(field.lanes, 64U); ++lane) {
    const uint64_t word = std::min<uint64_t>((field.offset + (lane * size_of(field.dtype))) / 4, 63);
    const uint64_t words_from_here = stores.reinterpreted_words >> word;
    if ((lane == 63 ? words_from_here : words_from_here & 1) != 0)
      explanations.reinterpreted_lanes |= bit_of(lane);
  }
}

Explanations explanations_of(const LiveTask& launch, const KernelUse& use, const Carried& stores) {
  Explanations explanations{.flow = stores.computed ? Flow::computes : Flow::moves};
  if (!use.problem.empty()) explanations.flow = Flow::opaque;
  for (const uint32_t index : stores.memories) explanations.moves_from |= bit_of(index);
  const BySpecial<bool> is_constant{{stores.nan, stores.posinf, stores.neginf}};
  for (const Special value : specials) {
    const auto is_it = [&](uint32_t index) {
      return index < launch.arguments.size() &&
             holds_value(launch.arguments[index], use.parameters[index], value);
    };
    Source& source = explanations.of_value[value];
    if (stores.reinterpreted) source = Source::reinterpreted;
    if (is_constant[value]) source = Source::constant;
    if (std::ranges::any_of(stores.scalars, is_it)) source = Source::scalar;
  }
  return explanations;
}

void share_with(const LiveTask& launch, const KernelUse& use, const Region& other, Operand& operand) {
  const ParameterUse& parameter = use.parameters.at(other.argument);
  if (!parameter.writes) return;
  Carried stores = parameter.stores;
  stores.reinterpreted = stores.reinterpreted || parameter.fields.empty() ||
                         std::ranges::any_of(parameter.fields, [&](const Field& field) {
                           return field.dtype != operand.tensor.dtype;
                         });
  const Explanations theirs = explanations_of(launch, use, stores);
  for (const Special value : specials) {
    if (theirs.of_value[value] != Source::unknown)
      operand.shared_explanations.of_value[value] = theirs.of_value[value];
  }
  operand.shared_begin = std::min(operand.shared_begin, operand.extent.index_from(other.range.begin));
}

// Negative values count as 0.
uint64_t bound_in(const Argument& argument, const ParameterUse& use) {
  uint64_t value = 0;
  const size_t size = argument.bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  const bool is_signed = use.fields.empty() || !name_of(use.fields.front().dtype).starts_with('u');
  return size == 0 || (is_signed && (value >> ((8 * size) - 1)) != 0) ? 0 : value;
}

// In elements.
std::pair<uint64_t, uint64_t> certainly_written(const LiveTask& launch, const KernelUse& use,
                                                const ParameterUse& parameter) {
  const std::vector<uint64_t>& sizes = launch.global_size;
  if (!parameter.coverage || sizes.empty() || std::ranges::count(sizes, 0) > 0) return {};
  const uint64_t begin = launch.global_offset.empty() ? 0 : launch.global_offset.front();
  uint64_t end = begin + sizes.front();
  if (const auto bound = parameter.coverage->bound)
    end = std::min(end, bound_in(launch.arguments.at(*bound), use.parameters.at(*bound)));
  return {begin, std::max(begin, end)};
}

Role role_of(const ParameterUse& use) {
  if (use.reads) return use.writes ? Role::inout : Role::input;
  return use.writes ? Role::output : Role::workspace;
}

void shape_as_image(const ImageLayout& image, DType dtype, Operand& operand) {
  const uint64_t channels = image.element_size / size_of(dtype);
  const std::vector<uint64_t>& extent = image.extent;
  operand.tensor.shape = {extent.at(1), extent.at(0), channels};
  if (extent.at(2) > 1) operand.tensor.shape.insert(operand.tensor.shape.begin(), extent.at(2));
  operand.extent = Extent::packed(dtype, operand.extent.offset, extent[0] * extent[1] * extent[2] * channels);
}

void shape_as_field(const Field& field, uint64_t element_size, Range range, Operand& operand) {
  const uint64_t size = size_of(field.dtype);
  const uint64_t rows = (range.end - range.begin) / element_size;
  operand.extent = {field.dtype, range.begin + field.offset, rows, field.lanes, element_size};
  Tensor& tensor = operand.tensor;
  tensor.shape = field.lanes == 1 ? std::vector{rows} : std::vector<uint64_t>{rows, field.lanes};
  if (!field.name.empty()) tensor.name += "." + field.name;
  if (operand.extent.is_packed()) {
    // So that a buffer is one tensor to kernels that see it as float and as float4.
    operand.extent = Extent::packed(field.dtype, operand.extent.offset, rows * field.lanes);
  } else if (element_size % size == 0) {
    tensor.strides = {static_cast<int64_t>(element_size / size), 1};
    tensor.strides.resize(tensor.shape.size());
  }
}

}  // namespace

KernelUse::KernelUse(const Kernel& kernel, std::optional<Signature> signature, std::string why_not) {
  if (signature) {
    parameters = std::move(signature->parameters);
    follows_pointers = signature->follows_pointers;
  } else {
    std::ranges::transform(kernel.parameters, std::back_inserter(parameters), guess_use);
    problem = std::move(why_not);
  }
  parameters.resize(kernel.parameters.size());
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].name.empty()) parameters[index].name = "arg" + std::to_string(index);
  }
}

Region region_of(std::shared_ptr<Memory> memory, uint64_t offset) {
  Region region{.root = memory.get()};
  for (; region.root->parent(); region.root = region.root->parent().get())
    region.start += region.root->allocation()->offset;
  const uint64_t size = memory->allocation()->size;
  region.range = {region.start + std::min(offset, size), region.start + size};
  region.memory = std::move(memory);
  return region;
}

std::vector<Region> regions_of(const Flight& launch) {
  std::vector<Region> regions;
  regions.reserve(launch.memories.size());
  const std::vector<Argument>& arguments = launch.task->arguments;
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (arguments[index].kind != ArgumentKind::memory) continue;
    if (auto memory = launch.memory(arguments[index].allocation))
      regions.emplace_back(region_of(std::move(memory), arguments[index].offset)).argument = index;
  }
  for (Region& region : regions) {
    for (const Region& other : regions) {
      if (other.memory == region.memory && other.range.begin > region.range.begin)
        region.next_argument = std::min(region.next_argument, other.range.begin);
    }
  }
  return regions;
}

void add_operands(const LiveTask& launch, const KernelUse& use, std::span<const Region> regions, size_t index,
                  std::vector<Operand>& operands) {
  const Region& region = regions[index];
  const ParameterUse& parameter = use.parameters.at(region.argument);
  const auto add = [&](DType dtype) -> Operand& {
    Operand& operand = operands.emplace_back();
    operand.tensor = {.name = parameter.name, .role = role_of(parameter), .dtype = dtype};
    operand.extent.offset = region.range.begin;
    operand.argument_bit = bit_of(region.argument);
    if (parameter.writes) operand.explanations = explanations_of(launch, use, parameter.stores);
    return operand;
  };
  if (const auto& image = region.memory->allocation()->image) {
    const DType dtype = region.memory->traits.image_dtype;
    shape_as_image(*image, dtype, add(dtype));
    return;
  }
  if (parameter.fields.empty() || parameter.element_size == 0) {
    shape_as_field({.dtype = DType::uint8}, 1, region.range, add(DType::uint8));
    return;
  }
  const auto [begin, end] = certainly_written(launch, use, parameter);
  for (const Field& field : parameter.fields) {
    Operand& operand = add(field.dtype);
    shape_as_field(field, parameter.element_size, region.range, operand);
    if (parameter.stores.reinterpreted) narrow_to_field(field, parameter.stores, operand.explanations);
    operand.written_begin = begin * field.lanes;
    operand.written_end = end * field.lanes;
    for (const Region& other : parameter.writes ? regions : std::span<const Region>()) {
      const bool ends_before_it = other.next_argument <= region.range.begin;
      if (&other != &region && other.root == region.root && other.range.overlaps(region.range) &&
          !ends_before_it)
        share_with(launch, use, other, operand);
    }
  }
}

std::vector<ScalarOperand> nonfinite_scalars(const LiveTask& launch, const KernelUse& use) {
  std::vector<ScalarOperand> scalars;
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    const ParameterUse& parameter = use.parameters.at(index);
    const auto has_any = [&](const Field& field) {
      return counts_in_value(launch.arguments[index], field).nonfinite() > 0;
    };
    if (std::ranges::none_of(parameter.fields, has_any)) continue;
    for (const Special value : specials) {
      if (holds_value(launch.arguments[index], parameter, value)) scalars.push_back({parameter.name, value});
    }
  }
  return scalars;
}

}  // namespace kautopsy::probe
