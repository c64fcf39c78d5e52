// What a kernel gets from its device: text, a heap, a clock, mathematics, and a way to fail.
#include <fmt/printf.h>

#include <chrono>
#include <cstring>

#include "simulator/lanes/mathematics.h"
#include "simulator/lanes/reals.h"
#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

struct Printed {
  std::mutex mutex;
  std::string text;
};

Printed& printed() {
  static auto* const one = new Printed;
  return *one;
}

std::atomic<uint64_t> heap_in_use;

// Each is aligned to its size.
class Arguments {
 public:
  explicit Arguments(uint64_t address) : next_(address) {}

  template <class T>
  T take() {
    next_ = round_up(next_, sizeof(T)) + sizeof(T);
    ++count;
    return *at_address<T>(next_ - sizeof(T));
  }

  int count = 0;

 private:
  uint64_t next_;
};

std::string converted(std::string form, Arguments& arguments) {
  for (size_t star = form.find('*'); star != std::string::npos; star = form.find('*'))
    form.replace(star, 1, std::to_string(arguments.take<int32_t>()));
  const bool is_wide = form.find_first_of("lzjt") != std::string::npos;
  switch (form.back()) {
    case '%': return "%";
    case 's': {
      const char* text = at_address(arguments.take<uint64_t>());
      return fmt::sprintf(form, text != nullptr ? text : "(null)");
    }
    case 'p': return fmt::sprintf(form, std::bit_cast<const void*>(arguments.take<uint64_t>()));
    case 'c':
    case 'd':
    case 'i':
    case 'o':
    case 'u':
    case 'x':
    case 'X':
      return is_wide ? fmt::sprintf(form, arguments.take<int64_t>())
                     : fmt::sprintf(form, arguments.take<int32_t>());
    default: return fmt::sprintf(form, arguments.take<double>());
  }
}

simulator::Lane lane_of(char type) {
  using simulator::Lane;
  if (type == 'f') return Lane::f32;
  if (type == 'd') return Lane::f64;
  return type == 'l' ? Lane::i64 : Lane::i32;
}

}  // namespace

void flush_printed_text() {
  const std::lock_guard lock(printed().mutex);
  const std::string text = std::exchange(printed().text, {});
  if (!text.empty()) static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
}

extern "C" {

int kautopsy_sim_printf(uint64_t format, uint64_t values) {
  if (format == 0) return -1;
  Arguments arguments(values);
  std::string text;
  for (std::string_view rest = at_address(format); !rest.empty();) {
    const size_t start = std::min(rest.find('%'), rest.size());
    const size_t end = rest.find_first_of("%cdiouxXpeEfFgGaAs", start + 1);
    text += rest.substr(0, end == std::string_view::npos ? end : start);
    if (end == std::string_view::npos) break;
    const std::string form(rest.substr(start, end + 1 - start));
    try {
      text += converted(form, arguments);
    } catch (const fmt::format_error&) {
      text += form;
    }
    rest.remove_prefix(end + 1);
  }
  const std::lock_guard lock(printed().mutex);
  printed().text += text;
  return arguments.count;
}

[[noreturn]] void kautopsy_sim_fail(uint32_t failure) {
  kautopsy_sim_thread->owner->fail(static_cast<Failure>(failure));
}

[[noreturn]] void kautopsy_sim_assert(const Site* site, uint64_t message, uint64_t file, uint32_t line,
                                      uint64_t function) {
  const Thread& thread = *kautopsy_sim_thread;
  Launch& launch = thread.owner->launch();
  launch.findings.add(Cause::failed_assertion, site, nullptr, [&](Found& found) {
    fmt::print(stderr, "{}:{}: {}: block: [{}], thread: [{}] Assertion `{}` failed.\n", at_address(file),
               line, at_address(function), fmt::join(thread.block, ","), fmt::join(thread.thread, ","),
               at_address(message));
    found.facts.access = access_by(*site, thread);
    found.facts.message = at_address(message);
    found.turn = launch.turn;
  });
  thread.owner->fail(Failure::assertion);
}

uint64_t kautopsy_sim_malloc(uint64_t size) {
  const uint64_t limit = kautopsy_sim_thread->owner->launch().heap_size;
  if (size > limit - std::min(limit, heap_in_use.load())) return 0;
  const RegionRef region = regions().allocate(std::max<uint64_t>(size, 1), Space::heap);
  if (!region) return 0;
  heap_in_use += region->size;
  return region->begin | device_tag;
}

void kautopsy_sim_free(const Site* site, uint64_t pointer) {
  if (pointer == 0) return;
  const Thread& thread = *kautopsy_sim_thread;
  const RegionRef region = regions().around(untagged(pointer));
  if (region && region->begin == untagged(pointer) && region->space == Space::heap && !region->is_freed) {
    heap_in_use -= region->size;
    regions().release(*region);
  } else if (Checker* checker = thread.checker) {
    checker->report(memcheck_tool, Cause::invalid_free, site, nullptr, [&](Found& found) {
      found.facts.access = access_by(*site, thread);
      found.facts.freed_address = pointer;
    });
  }
}

uint64_t kautopsy_sim_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// PTX's `fns`.
uint32_t kautopsy_sim_nth_set_bit(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < warp_size && (mask & lane_bit(base)) != 0 ? base : UINT32_MAX;
  const int32_t step = offset > 0 ? 1 : -1;
  for (uint32_t bit = base; bit < warp_size; bit += step) {
    if ((mask & lane_bit(bit)) != 0) offset -= step;
    if (offset == 0) return bit;
  }
  return UINT32_MAX;
}

// LLVM calls these two to round to bfloat16, and only newer releases of libgcc have them.
float kautopsy_round_float(float number) asm("__truncsfbf2");
float kautopsy_round_float(float number) {
  return std::bit_cast<float>(uint32_t{simulator::BFloat16::encode(number)});
}

float kautopsy_round_double(double number) asm("__truncdfbf2");
float kautopsy_round_double(double number) {
  // An odd last bit keeps what the first rounding has lost from deciding a tie.
  const auto near = static_cast<float>(number);
  auto bits = std::bit_cast<uint32_t>(near);
  if (std::isfinite(near) && near != number && bits % 2 == 0)
    bits += std::abs(near) < std::abs(number) ? 1 : -1;
  return kautopsy_round_float(std::bit_cast<float>(bits));
}

uint32_t kautopsy_sim_space(uint64_t pointer) {
  const Thread& thread = *kautopsy_sim_thread;
  const Worker& worker = thread.owner->worker();
  Space space = Space::global;
  if (pointer - reinterpret_cast<uint64_t>(thread.shared) < worker.layout->size) {
    space = Space::shared;
  } else if (reinterpret_cast<uint64_t>(thread.stack) - pointer < worker.stacks.size() ||
             pointer - reinterpret_cast<uint64_t>(worker.frames.data()) < worker.frames.size()) {
    space = Space::local;
  } else if ((pointer & device_tag) == 0) {
    const RegionRef region = regions().around(pointer);
    if (region && region->space == Space::constant) space = Space::constant;
  }
  return static_cast<uint32_t>(space);
}

uint64_t kautopsy_sim_library(LibraryCall* call, uint64_t first, uint64_t second, uint64_t third,
                              uint64_t fourth) {
  const std::atomic_ref known(call->detail);
  // No function has all bits set.
  uint64_t detail = ~known.load(std::memory_order_relaxed);
  const std::string_view types = call->types;
  if (detail == UINT64_MAX) {
    simulator::FunctionCall wanted{.result = lane_of(types.front())};
    for (const char type : types.substr(1)) wanted.operands.push_back(lane_of(type));
    const auto found = simulator::libdevice_detail(call->name, wanted);
    if (!found) kautopsy_sim_thread->owner->fail(Failure::trap);
    detail = *found;
    known.store(~detail, std::memory_order_relaxed);
  }
  const std::array words{first, second, third, fourth};
  uint64_t result = 0;
  simulator::Lanes lanes{.result = &result, .count = 1, .detail = static_cast<int64_t>(detail)};
  for (size_t index = 0; index + 1 < types.size(); ++index) lanes.operands.at(index) = &words.at(index);
  simulator::function_loop()(lanes);
  return result;
}
}

}  // namespace kautopsy::threads
