// Stacks for the threads of a kernel, and the switch between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

extern "C" [[gnu::visibility("hidden")]] void kautopsy_switch_fiber(void** saved, void* resumed);

namespace kautopsy::threads {

// What kautopsy_switch_fiber() resumes to call `start`, which must not return.
void* new_fiber(char* stack_top, void (*start)());

// Address space that takes memory only where it is touched, and starts as zeros. Throws std::bad_alloc.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t size, void* preferred_address = nullptr);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
};

class Stacks {
 public:
  // None may be in use.
  void reset(size_t least_size);
  size_t size() const { return size_; }

  // Returns its top.
  char* take();
  void give_back(char* top) { free_.push_back(top); }

 private:
  void list_slab(const Pages& slab);

  size_t size_ = 0;
  std::vector<Pages> slabs_;
  std::vector<char*> free_;
};

}  // namespace kautopsy::threads
