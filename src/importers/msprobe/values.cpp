#include "importers/msprobe/values.h"

#include <fmt/format.h>

#include <cmath>

#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/tensor_files.h"
#include "importers/formats/words.h"
#include "importers/reported.h"

namespace kautopsy::importers {
namespace {

using JsonKind = JsonValue::Kind;

constexpr size_t max_lanes = 64;

bool is_plain_number(JsonValue value) { return value.is(JsonKind::number) || value.is(JsonKind::truth); }

// A tensor has "type" too, but a dictionary's "type" would be a value in its turn.
bool is_described(JsonValue value) { return value.is(JsonKind::object) && value["type"].is(JsonKind::text); }

bool is_tensor(JsonValue value) {
  return value.is(JsonKind::object) && value["dtype"].is(JsonKind::text) &&
         (!value["shape"].is(JsonKind::null) || !value["data_name"].is(JsonKind::null) ||
          value["type"].text().ends_with("Tensor"));
}

std::vector<uint64_t> json_shape(JsonValue shape) {
  if (!shape.is(JsonKind::list)) throw InputError("its shape is no list");
  std::vector<uint64_t> lengths;
  for (const JsonValue item : shape) {
    const std::string_view text = item.text();
    const auto length = whole_number(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
    if (!length) throw InputError(fmt::format("its shape has the length \"{}\"", shortened(text)));
    lengths.push_back(*length);
  }
  element_count(lengths);
  return lengths;
}

Reported json_statistics(JsonValue tensor) {
  Reported reported;
  for (const JsonValue field : tensor) {
    const std::string_view key = field.key();
    const auto number = [&] {
      return field.is(JsonKind::null) ? std::nullopt : real_number(trimmed(field.text()));
    };
    if (key == "Max") {
      reported.max = number();
      reported.exact_max = signed_number(field.text());
    } else if (key == "Min") {
      reported.min = number();
      reported.exact_min = signed_number(field.text());
    } else if (key == "Mean") {
      reported.mean = number();
    } else if (key == "Norm") {
      reported.l2 = number();
    } else if (key == "Max_except_inf_nan") {
      reported.finite_max = number();
    } else if (key == "Min_except_inf_nan") {
      reported.finite_min = number();
    }
  }
  return reported;
}

// Despite its key, it is no MD5.
std::string json_checksum(JsonValue tensor) {
  const std::string digits = lower_case(tensor["md5"].text().substr(0, 64));
  if (digits.empty()) return "";
  if (digits.starts_with("0x")) return "xor:" + digits.substr(2);
  return (digits.size() == 32 ? "md5:" : "crc32:") + digits;
}

std::string plain_text(JsonValue value) {
  if (value.is(JsonKind::null)) return "None";
  if (!value.is(JsonKind::list) && !value.is(JsonKind::object)) return clipped(value.text());
  std::string text;
  for (const JsonValue item : value) {
    if (text.size() < max_name_size) text += (text.empty() ? "" : ", ") + plain_text(item);
  }
  return "[" + text + "]";
}

}  // namespace

void EntryValues::add_items(JsonValue values, const std::string& prefix, Role role) {
  size_t index = 0;
  for (const JsonValue item : values) {
    if (!item.is(JsonKind::null) && !is_full_) {
      std::string name = prefix + ".";
      name += values.is(JsonKind::list) ? std::to_string(index) : clipped(item.key());
      name.resize(std::min(name.size(), max_name_size));
      add(item, name, role);
    }
    ++index;
  }
}

void EntryValues::add(JsonValue value, const std::string& name, Role role) {
  if (is_tensor(value)) {
    if (has_room()) add_tensor(value, {.name = name, .role = role});
    return;
  }
  if (is_described(value)) {
    if (role != Role::output && has_room()) add_argument(value, name);
    return;
  }
  // Sizes and strides are one argument, as in a recorded run.
  std::vector<JsonValue> numbers;
  for (const JsonValue item : value) {
    if (!value.is(JsonKind::list) || !is_described(item) || !is_plain_number(item["value"])) {
      add_items(value, name, role);
      return;
    }
    numbers.push_back(item["value"]);
  }
  if (role != Role::output && has_room()) add_numbers(numbers, name, "list");
}

bool EntryValues::has_room() {
  if (launch_.tensors.size() + parameters_.size() < max_values_of_launch) return true;
  if (!std::exchange(is_full_, true)) {
    writer_.complain(
        folder_.path / folder_.entries,
        fmt::format("the entry's values beyond the limit of {} are left out", max_values_of_launch),
        launch_.task.name);
  }
  launch_.lacks_inputs = true;
  return false;
}

void EntryValues::add_tensor(JsonValue value, Tensor tensor) {
  tensor.dtype = element_type_named(value["dtype"].text()).dtype;
  Contents contents;
  TensorHints hints;
  const std::string_view file = value["data_name"].text();
  Path path;
  try {
    tensor.shape = json_shape(value["shape"]);
    contents = contents_from(json_statistics(value), tensor.dtype, element_count(tensor.shape));
    contents.hash = json_checksum(value);
    // "-1" stands for a tensor that was not saved.
    if (!file.empty() && file != "-1") {
      if (file.find_first_of(std::string_view("/\\\0", 3)) != std::string_view::npos || file == "..")
        throw InputError(fmt::format("its file \"{}\" is outside {}, and is not read", shortened(file),
                                     tensor_folder_name));
      path = folder_.path / tensor_folder_name / clipped(file);
      load(path, tensor, contents, hints);
    }
  } catch (const InputError& error) {
    writer_.complain(path.empty() ? folder_.path / folder_.entries : path,
                     fmt::format("{}: {}", tensor.name, error.what()), launch_.task.name);
    contents.problem += fmt::format("{}not read: {}", contents.problem.empty() ? "" : "; ", error.what());
  }
  launch_.add(std::move(tensor), std::move(contents), hints);
}

void EntryValues::load(const Path& file, Tensor& tensor, Contents& contents, TensorHints& hints) const {
  const Path real = resolved_inside(file, writer_.root());
  const MappedFile mapped(real);
  const StoredTensor stored = lower_case(file.extension().string()) == ".npy"
                                  ? parse_npy(mapped.bytes(), tensor.dtype)
                                  : parse_torch_file(real, mapped.bytes());
  const uint64_t count = element_count(stored.shape);
  // A scalar is sometimes saved with one axis.
  if (stored.shape != tensor.shape && (count > 1 || count != element_count(tensor.shape))) {
    throw InputError(fmt::format("it is inconsistent: its shape is {}, and {} says {}",
                                 shape_text(stored.shape), folder_.entries, shape_text(tensor.shape)));
  }
  SavedTensor saved = writer_.save(stored);
  writer_.progress().advance(mapped.bytes().size());
  tensor.dtype = stored.type.dtype;
  contents = std::move(saved.contents);
  hints.first = saved.first;
}

void EntryValues::add_argument(JsonValue value, const std::string& name) {
  const std::string_view type = value["type"].text();
  JsonValue held = value["value"];
  for (const std::string_view key : {"format", "group_ranks"}) {
    if (held.is(JsonKind::null)) held = value[key];
  }
  std::vector<JsonValue> numbers;
  for (const JsonValue item : held) numbers.push_back(item);
  // A file that was made strict JSON has these as strings.
  if (!held.has_items() && (!held.is(JsonKind::text) || type == "float")) numbers.push_back(held);
  if (add_numbers(numbers, name, type)) return;
  parameters_.push_back({.name = name, .type = clipped(type)});
  launch_.task.arguments.push_back(
      {ArgumentKind::text, held.is(JsonKind::null) ? clipped(type) : plain_text(held)});
}

bool EntryValues::add_numbers(std::span<const JsonValue> numbers, const std::string& name,
                              std::string_view type) {
  numbers = numbers.first(std::min(numbers.size(), max_lanes));
  if (numbers.empty() ||
      !std::ranges::all_of(numbers, [](JsonValue one) { return real_number(one.text()).has_value(); }))
    return false;
  const bool are_whole = type != "float" && std::ranges::all_of(numbers, [](JsonValue one) {
                           return one.is(JsonKind::truth) || signed_number(one.text());
                         });
  Argument argument{ArgumentKind::value};
  const auto append = [&](auto number) {
    argument.bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const JsonValue number : numbers) {
    const double real = real_number(number.text()).value_or(0);
    are_whole ? append(signed_number(number.text()).value_or(real != 0 ? 1 : 0)) : append(real);
    if (const auto value = special_of(real)) launch_.has_argument[*value] = true;
  }
  parameters_.push_back({.name = name,
                         .type = clipped(type),
                         .dtype = are_whole ? DType::int64 : DType::float64,
                         .lanes = static_cast<uint32_t>(numbers.size())});
  launch_.task.arguments.push_back(std::move(argument));
  return true;
}

}  // namespace kautopsy::importers
