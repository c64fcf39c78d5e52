#include "importers/ascend/binary_tensors.h"

#include <fmt/core.h>

#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

void add_binary_tensor(const AscendTensor& found, Slot slot, const TensorSink& sink, Launch& launch) {
  const ElementType type = element_type_named(found.type);
  Tensor tensor{.name = slot.name(), .role = slot.role, .dtype = type.dtype, .layout = found.format};
  if (type.decode != nullptr) tensor.layout += fmt::format(" ({})", lower_case(found.type));
  SavedTensor saved;
  bool may_have_padding = false;
  try {
    const uint64_t count = element_count(found.shape);
    tensor.shape = found.shape;
    if (found.type.starts_with("type")) throw InputError(fmt::format("it has the unknown {}", found.type));
    if (type.dtype == DType::unknown) {
      saved.contents.problem = fmt::format("{} holds no numbers", found.type);
    } else if (found.size == 0 && count != 0 && found.type != "UNDEFINED") {
      saved.contents.problem = "the dump has none of its bytes";
    } else {
      const Arrangement arranged = arrange(found, type);
      saved = sink.save(arranged.tensor);
      tensor.shape = arranged.tensor.shape;
      may_have_padding = arranged.may_have_padding;
      saved.contents.problem = arranged.caveat;
      if (!arranged.caveat.empty()) sink.complain(tensor.name + ": " + arranged.caveat);
    }
  } catch (const InputError& error) {
    sink.complain(fmt::format("{}: {}", tensor.name, error.what()));
    saved.contents.problem = fmt::format("not read: {}", error.what());
  }
  launch.add(std::move(tensor), std::move(saved.contents), {saved.first, may_have_padding});
}

}  // namespace

void add_binary_tensors(const AscendFile& file, const TensorSink& sink, Launch& launch) {
  for (size_t index = 0; index < file.inputs.size(); ++index)
    add_binary_tensor(file.inputs[index], {Role::input, index}, sink, launch);
  for (size_t index = 0; index < file.outputs.size(); ++index)
    add_binary_tensor(file.outputs[index], {Role::output, index}, sink, launch);
}

}  // namespace kautopsy::importers
