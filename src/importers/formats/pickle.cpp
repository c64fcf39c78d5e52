#include "importers/formats/pickle.h"

#include <fmt/core.h>

#include <map>

#include "importers/formats/bounds.h"
#include "importers/formats/dump_files.h"

namespace kautopsy::importers {
namespace {

InputError damaged_pickle() { return InputError{"its pickle is truncated or damaged"}; }

// The binary instructions of protocols 2 to 5, under the names that Python's pickletools gives them.
class PickleMachine {
 public:
  using Kind = PickledValue::Kind;

  PickleMachine(std::string_view& bytes, std::deque<PickledValue>& values) : bytes_(bytes), values_(values) {}

  const PickledValue* run() {
    for (size_t steps = 0; steps < max_pickle_steps; ++steps) {
      const char code = take(1).front();
      if (code == '.') return pop();  // STOP
      if (!push_constant(code) && !combine(code) && !keep_books(code))
        throw InputError(fmt::format("its pickle has the instruction {:#04x}, which no saved tensor has",
                                     static_cast<uint8_t>(code)));
    }
    throw InputError(fmt::format("its pickle is longer than the limit of {} instructions", max_pickle_steps));
  }

 private:
  bool push_constant(char code) {
    switch (code) {
      case 'N': push({}); break;                                                     // NONE
      case '\x88': push({Kind::integer, 1}); break;                                  // NEWTRUE
      case '\x89': push({Kind::integer, 0}); break;                                  // NEWFALSE
      case 'K': push_integer(take_number(1)); break;                                 // BININT1
      case 'M': push_integer(take_number(2)); break;                                 // BININT2
      case 'J': push_integer(static_cast<int32_t>(take_number(4))); break;           // BININT
      case '\x8a': push_long(take(take_number(1))); break;                           // LONG1
      case 'G': push({.text = take(sizeof(double))}); break;                         // BINFLOAT
      case 'U':                                                                      // SHORT_BINSTRING
      case 'C':                                                                      // SHORT_BINBYTES
      case '\x8c': push({.kind = Kind::text, .text = take(take_number(1))}); break;  // SHORT_BINUNICODE
      case 'T':                                                                      // BINSTRING
      case 'B':                                                                      // BINBYTES
      case 'X': push({.kind = Kind::text, .text = take(take_number(4))}); break;     // BINUNICODE
      case 'c': push({.kind = Kind::global, .module = take_line(), .text = take_line()}); break;  // GLOBAL
      case ')':                                   // EMPTY_TUPLE
      case ']':                                   // EMPTY_LIST
      case '}': push({Kind::collection}); break;  // EMPTY_DICT
      default: return false;
    }
    return true;
  }

  bool combine(char code) {
    switch (code) {
      case '\x85': wrap(Kind::collection, 1); break;          // TUPLE1
      case '\x86': wrap(Kind::collection, 2); break;          // TUPLE2
      case '\x87': wrap(Kind::collection, 3); break;          // TUPLE3
      case 't': wrap(Kind::collection, since_mark()); break;  // TUPLE
      case 'R':                                               // REDUCE
      case '\x81': wrap(Kind::call, 2); break;                // NEWOBJ
      case 'Q': wrap(Kind::persistent, 1); break;             // BINPERSID
      case 'a': extend(1); break;                             // APPEND
      case 's': extend(2); break;                             // SETITEM
      case 'e':                                               // APPENDS
      case 'u': extend(since_mark()); break;                  // SETITEMS
      case 'b': pop(); break;                                 // BUILD
      case '\x93': {                                          // STACK_GLOBAL
        const auto names = pop_many(2);
        push({.kind = Kind::global, .module = names[0]->text, .text = names[1]->text});
        break;
      }
      default: return false;
    }
    return true;
  }

  bool keep_books(char code) {
    switch (code) {
      case '\x80': take(1); break;                       // PROTO
      case '\x95': take(8); break;                       // FRAME
      case '(': marks_.push_back(stack_.size()); break;  // MARK
      case 'q': remember(take_number(1)); break;         // BINPUT
      case 'r': remember(take_number(4)); break;         // LONG_BINPUT
      case '\x94': remember(std::ssize(memo_)); break;   // MEMOIZE
      case 'h': recall(take_number(1)); break;           // BINGET
      case 'j': recall(take_number(4)); break;           // LONG_BINGET
      default: return false;
    }
    return true;
  }

  std::string_view take(size_t size) {
    if (size > bytes_.size()) throw damaged_pickle();
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }
  int64_t take_number(size_t size) {
    int64_t number = 0;
    std::memcpy(&number, take(size).data(), size);
    return number;
  }
  std::string_view take_line() {
    const std::string_view line = take(bytes_.substr(0, max_name_size).find('\n'));
    take(1);
    return line;
  }

  void push(PickledValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void push_integer(int64_t number) { push({Kind::integer, number}); }
  void push_long(std::string_view digits) {
    int64_t number = !digits.empty() && static_cast<int8_t>(digits.back()) < 0 ? -1 : 0;
    if (digits.size() > sizeof number) {
      push({});
      return;
    }
    std::memcpy(&number, digits.data(), digits.size());
    push_integer(number);
  }
  PickledValue* top() const {
    if (stack_.empty()) throw damaged_pickle();
    return stack_.back();
  }
  std::vector<const PickledValue*> pop_many(size_t count) {
    if (count > stack_.size()) throw damaged_pickle();
    std::vector<const PickledValue*> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }
  const PickledValue* pop() { return pop_many(1).front(); }
  size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw damaged_pickle();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }
  void wrap(Kind kind, size_t count) { push({.kind = kind, .items = pop_many(count)}); }
  void extend(size_t count) {
    const auto items = pop_many(count);
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }
  void remember(int64_t slot) { memo_[slot] = top(); }
  void recall(int64_t slot) {
    if (!memo_.contains(slot)) throw damaged_pickle();
    stack_.push_back(memo_[slot]);
  }

  std::string_view& bytes_;
  std::deque<PickledValue>& values_;
  std::vector<PickledValue*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, PickledValue*> memo_;
};

}  // namespace

const PickledValue& PickledValue::at(size_t index) const {
  if (index >= items.size()) throw damaged_pickle();
  return *items[index];
}

Pickle::Pickle(std::string_view& bytes) : root_(PickleMachine(bytes, values_).run()) {}

}  // namespace kautopsy::importers
