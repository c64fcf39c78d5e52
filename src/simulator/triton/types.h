// Triton's types, and the registers that hold a value of each.
#pragma once

#include <string_view>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator::triton {

enum class Form : uint8_t {
  numbers,
  pointers,
  // These two are windows on a tensor. Their registers are its pointer, its sizes and its strides, and then
  block_pointer,  // the window's offsets,
  descriptor,     // or whether it pads with NaNs.
};

struct Type {
  Form form = Form::numbers;
  DType dtype = DType::unknown;  // of its numbers, or of those that it points to; signed, but in a descriptor
  Shape shape;

  bool is_window() const { return form >= Form::block_pointer; }
  bool is_truth() const { return form == Form::numbers && dtype == DType::boolean; }
  bool is_narrow() const {
    return form == Form::numbers && is_floating(dtype) && size_of(dtype) < sizeof(float);
  }
  // Unless it is a window.
  Lane lane() const;
  std::vector<Lane> lanes_of_registers() const;
};

// Throws Unsupported.
Type parse_type(std::string_view text);

// The integers that are as wide.
Lane bits_of(DType dtype);

}  // namespace kautopsy::simulator::triton
