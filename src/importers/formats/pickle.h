// Reads a pickle as data: a call that it asks for is only written down.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace kautopsy::importers {

struct PickledValue {
  enum class Kind : uint8_t {
    other,
    integer,
    text,
    global,      // module and text
    collection,  // items
    call,        // items: what is called, and a collection of arguments
    persistent,  // items: its id
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string_view module;
  std::string_view text;
  std::vector<const PickledValue*> items;  // which may lead back to this

  // Throws InputError if there is none.
  const PickledValue& at(size_t index) const;
};

class Pickle {
 public:
  // Takes one pickle from the front of `bytes`, which must outlast this. Throws InputError.
  explicit Pickle(std::string_view& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickledValue& root() const { return *root_; }

 private:
  std::deque<PickledValue> values_;
  const PickledValue* root_;
};

}  // namespace kautopsy::importers
