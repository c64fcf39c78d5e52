#include "c_api/arguments.h"

#include <fmt/core.h>

#include <cstring>

#include "base/sizes.h"
#include "c_api/tensors.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_struct_size = 4096;
constexpr size_t max_text_size = 4096;
constexpr size_t max_originals = 1024;
constexpr size_t max_task_tensors = 1024;
constexpr size_t max_tensor_rank = 32;
constexpr size_t max_block_size = mebibyte;

static_assert(KAUTOPSY_DTYPE_INT8 == static_cast<int>(DType::int8) &&
              KAUTOPSY_DTYPE_FLOAT8_E8M0FNU == static_cast<int>(DType::float8_e8m0fnu));

std::string bytes_from(const void* data, size_t size, const char* what) {
  require_at_most(size, max_block_size, what);
  if (size == 0) return {};
  if (data == nullptr) throw Refusal(KAUTOPSY_ERROR_INVALID_ARGUMENT, fmt::format("{} is NULL", what));
  return {static_cast<const char*>(data), size};
}

Operator operator_from(const kautopsy_operator* given) {
  const auto own = own_copy(given, offsetof(kautopsy_operator, name), "kautopsy_operator");
  Operator op{.level = OperatorLevel::device,
              .type = text_from(own.type, "the operator's type"),
              .name = text_from(own.name, "the operator's name")};
  require(!op.title().empty(), "the operator has neither a type nor a name");
  require_at_most(own.original_count, max_originals, "the number of original operators");
  for (size_t index = 0; index < own.original_count; ++index) {
    require(own.originals != nullptr && own.originals[index] != nullptr,
            "an original operator's name is NULL");
    op.originals.push_back(text_from(own.originals[index], "an original operator's name"));
  }
  return op;
}

Tensor tensor_from(const kautopsy_tensor& own) {
  const size_t role = own.role - KAUTOPSY_ROLE_INPUT;
  require(role < public_roles.size(), "a tensor's role is no KAUTOPSY_ROLE_*");
  require(own.dtype <= KAUTOPSY_DTYPE_FLOAT8_E8M0FNU, "a tensor's dtype is no KAUTOPSY_DTYPE_*");
  require_at_most(own.rank, max_tensor_rank, "a tensor's rank");
  require(own.rank == 0 || own.shape != nullptr, "a tensor has a rank, and its shape is NULL");
  Tensor tensor{.name = text_from(own.name, "a tensor's name"),
                .role = public_roles.at(role),
                .dtype = own.dtype == KAUTOPSY_DTYPE_BYTES ? DType::uint8 : static_cast<DType>(own.dtype),
                .shape = {own.shape, own.shape + own.rank},
                .layout = text_from(own.layout, "a tensor's layout")};
  if (own.strides != nullptr) tensor.strides.assign(own.strides, own.strides + own.rank);
  tensor.address = own.address;
  if ((own.flags & KAUTOPSY_TENSOR_ADDRESS_IN_BLOCK) != 0) tensor.address_word = own.address_word;
  return tensor;
}

std::vector<Tensor> tensors_from(const kautopsy_tensor* given, size_t count) {
  require_at_most(count, max_task_tensors, "the number of tensors");
  std::vector<Tensor> tensors;
  tensors.reserve(count);
  // The array's elements have the caller's size, not ours.
  const auto* next = reinterpret_cast<const char*>(given);
  for (size_t index = 0; index < count; ++index) {
    kautopsy_tensor own{};
    copy_struct(next, &own, sizeof own, offsetof(kautopsy_tensor, name), "kautopsy_tensor");
    require(own.struct_size == given->struct_size, "the tensors differ in struct_size");
    next += own.struct_size;
    tensors.push_back(tensor_from(own));
  }
  return tensors;
}

}  // namespace

void require(bool condition, const char* message) {
  if (!condition) throw Refusal(KAUTOPSY_ERROR_INVALID_ARGUMENT, message);
}

void require_at_most(uint64_t amount, uint64_t limit, const char* what) {
  if (amount > limit)
    throw Refusal(KAUTOPSY_ERROR_LIMIT, fmt::format("{} is over the limit of {}", what, limit));
}

bool is_struct_size(size_t size, size_t least_size) {
  // A size that ended inside a pointer would leave half of it.
  return size >= least_size && size <= max_struct_size && size % sizeof(void*) == 0;
}

void copy_struct(const void* given, void* own, size_t own_size, size_t least_size, const char* name) {
  if (given == nullptr) throw Refusal(KAUTOPSY_ERROR_INVALID_ARGUMENT, fmt::format("the {} is NULL", name));
  uint32_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (!is_struct_size(size, least_size)) {
    throw Refusal(KAUTOPSY_ERROR_INVALID_ARGUMENT,
                  fmt::format("struct_size is {}: set it to sizeof({})", size, name));
  }
  std::memcpy(own, given, std::min<size_t>(size, own_size));
}

std::string text_from(const char* text, const char* what) {
  if (text == nullptr) return {};
  const size_t size = strnlen(text, max_text_size + 1);
  if (size > max_text_size)
    throw Refusal(KAUTOPSY_ERROR_LIMIT, fmt::format("{} is longer than {} bytes", what, max_text_size));
  return {text, size};
}

TaskKey key_from(const kautopsy_key& key) {
  require((key.flags & ~uint32_t{KAUTOPSY_KEY_HAS_CONTEXT | KAUTOPSY_KEY_HAS_THREAD}) == 0,
          "a key's flags are not KAUTOPSY_KEY_*");
  TaskKey own{key.device, key.stream, key.task, {}, {}};
  if ((key.flags & KAUTOPSY_KEY_HAS_CONTEXT) != 0) own.context = key.context;
  if ((key.flags & KAUTOPSY_KEY_HAS_THREAD) != 0) own.thread = key.thread;
  return own;
}

Block block_from(const kautopsy_block* given) {
  const auto own = own_copy(given, offsetof(kautopsy_block, address), "kautopsy_block");
  require(own.memory <= KAUTOPSY_MEMORY_HOST, "the argument block's memory is no KAUTOPSY_MEMORY_*");
  require_at_most(own.size, max_block_size, "the argument block's size");
  Block block{own.size, own.address, own.memory == KAUTOPSY_MEMORY_HOST, {}, {}};
  if (own.contents != nullptr || own.address == 0)
    block.bytes = bytes_from(own.contents, own.size, "the argument block");
  return block;
}

Operator description_from(const kautopsy_task* given) {
  const auto own = own_copy(given, offsetof(kautopsy_task, model), "kautopsy_task");
  Operator task = operator_from(own.op);
  task.task_key = key_from(own.key);
  task.model = own.model;
  task.tensors = tensors_from(own.tensors, own.tensor_count);
  task.tiling_key = own.tiling_key;
  task.tiling_data = bytes_from(own.tiling_data, own.tiling_size, "the tiling data");
  task.text = text_from(own.description, "the description");
  task.kernel = text_from(own.kernel_name, "the kernel's name");
  task.binary = own.binary;
  task.start_address = own.start_address;
  task.core_type = text_from(own.core_type, "the core type");
  task.block_count = own.block_count;
  if (own.arguments != nullptr) task.block = block_from(own.arguments);
  check_addresses(task);
  return task;
}

void check_addresses(const Operator& task) {
  const uint64_t words = task.block ? task.block->size / block_word_size : 0;
  for (const Tensor& tensor : task.tensors) {
    require(span_of(tensor).has_value(), "a tensor does not fit into a 64-bit address space");
    require(!tensor.address_word || *tensor.address_word < words,
            "a tensor's address_word is outside the argument block");
  }
}

}  // namespace kautopsy::probe::api
