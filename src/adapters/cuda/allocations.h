// The address map: which allocation a word of an argument points into.
#pragma once

#include <memory>
#include <vector>

#include "cuda/driver.h"
#include "probe/task.h"

namespace kautopsy::cuda {

struct Region {
  probe::Ref<Allocation> allocation;
  CUcontext context = nullptr;  // that takes it along when it ends
  // The program chose its address, so it may put other memory there for the same pointers.
  bool is_placed = false;
  probe::Ref<Stack> released_at;  // see release_of()
};
using RegionRef = std::shared_ptr<Region>;
using Regions = std::vector<RegionRef>;

// These two are about the task's last argument. `reached`, if given, gets the regions that they find.
// Makes the argument a place in an allocation. False if the address is in none.
bool resolve_pointer(uint64_t address, probe::LiveTask& task, Regions* reached);
// Finds the pointers among the argument's bytes.
void resolve_inner_pointers(probe::LiveTask& task, Regions* reached);

// Whether any of its words points into an allocation.
bool holds_pointers(std::string_view bytes);

// Where the program released the region, if a pointer to `address` in it now leads to no memory of its own.
probe::Ref<Stack> release_of(const Region& region, uint64_t address);
// Rises with each release.
uint64_t release_count();

void forget_allocations_of(CUcontext context);

}  // namespace kautopsy::cuda
