#include "store/catalog.h"

#include "store/earlier_records.h"

namespace kautopsy::store {

template <class T>
void Catalog::add(std::vector<T> values) {
  for (T& value : values) {
    const Id id = value.id;
    if (id != 0) std::get<Table<T>>(tables_).insert_or_assign(id, std::move(value));
  }
}

void Catalog::add_definitions(Segment& segment) {
  add(segment.all<Module>());
  add(segment.all<Stack>());
  add(segment.all<Device>());
  add(segment.all<Stream>());
  add(segment.all<Program>());
  add(segment.all<Kernel>());
  add(segment.all<Allocation>());
  add(operators_in(segment));
}

void Catalog::add_tasks(Segment& segment) { add(segment.all<Task>()); }

const Allocation* Catalog::root_of(Id id) const {
  // No runtime nests views this deep; a damaged record could make a loop.
  constexpr int max_depth = 8;
  const auto* allocation = find<Allocation>(id);
  for (int depth = 0; allocation != nullptr && allocation->parent != 0; ++depth) {
    allocation = depth < max_depth ? find<Allocation>(allocation->parent) : nullptr;
  }
  return allocation;
}

}  // namespace kautopsy::store
