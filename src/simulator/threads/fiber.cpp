#include "simulator/threads/fiber.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

// Libraries for this also save the floating-point modes or the signal mask, which takes longer than most
// threads run between two barriers. It ends in a jump, since the processor would mispredict a `ret`.
asm(R"(
  .pushsection .text
  .globl kautopsy_switch_fiber
  .hidden kautopsy_switch_fiber
  .type kautopsy_switch_fiber, @function
kautopsy_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax; jmp *%rax
  .size kautopsy_switch_fiber, . - kautopsy_switch_fiber
  .popsection
)");

namespace kautopsy::threads {
namespace {

constexpr size_t stacks_in_slab = 64;
// Keeps the tops of stacks from sharing a set of the cache.
constexpr size_t stagger = size_t{5} * 64;

}  // namespace

void* new_fiber(char* stack_top, void (*start)()) {
  constexpr int saved_registers = 6;
  void** frame = reinterpret_cast<void**>(stack_top) - saved_registers - 2;
  std::fill_n(frame, saved_registers + 2, nullptr);
  frame[saved_registers] = reinterpret_cast<void*>(start);
  return static_cast<void*>(frame);
}

Pages::Pages(size_t size, void* preferred_address) : size_(size) {
  void* start = mmap(preferred_address, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(start);
}

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Stacks::reset(size_t least_size) {
  constexpr size_t step = size_t{64} << 10;
  if (least_size > size_) {
    size_ = ((least_size + step - 1) / step * step) + stagger;
    slabs_.clear();
  } else if (free_.size() == slabs_.size() * stacks_in_slab) {
    return;
  }
  free_.clear();
  for (const Pages& slab : slabs_) list_slab(slab);
}

void Stacks::list_slab(const Pages& slab) {
  for (size_t index = stacks_in_slab; index > 0; --index) free_.push_back(slab.data() + (index * size_));
}

char* Stacks::take() {
  if (free_.empty()) {
    const Pages& slab = slabs_.emplace_back(stacks_in_slab * size_);
    madvise(slab.data(), slab.size(), MADV_NOHUGEPAGE);
    list_slab(slab);
  }
  char* top = free_.back();
  free_.pop_back();
  return top;
}

}  // namespace kautopsy::threads
