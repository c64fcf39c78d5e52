// The numbers in a parameter's value, or in each element that it points to.
#pragma once

#include <llvm/IR/DebugInfoMetadata.h>

#include <span>
#include <vector>

#include "instrument/signature/memory_use.h"
#include "model/signature.h"

namespace kautopsy::instrument {

struct Element {
  int64_t size = 0;
  std::vector<Field> fields;
  bool is_mixed = false;    // its floating-point fields also serve for other types
  bool is_complete = true;  // every byte outside the fields is padding
};

// Of a parameter with this type, which may be null.
Element declared_element(const llvm::DIType* type);

// Of a parameter without debug information. Members are named by their places, and signs follow from use.
Element element_of_type(llvm::Type& type, const llvm::Argument& parameter, std::span<const Handling> touches);

// What the kernel's accesses show to be there, where the declaration is only a way to pass an address.
Element real_element(const Element& declared, std::span<const Handling> touches);

// The first byte of each of the field's numbers, in each element of the object.
Place place_of(const Field& field, const Element& element, const llvm::Value& object);

// As a Signature has them: few, and the floating-point ones first.
std::vector<Field> listed_fields(const Element& element);

}  // namespace kautopsy::instrument
