#pragma once

#include <tuple>
#include <unordered_map>

#include "model/operator.h"
#include "store/segment.h"

namespace kautopsy::store {

// Definitions read back, by id. A damaged run may lack any of them, so look-ups can give null.
class Catalog {
 public:
  // Takes the segment's definitions. Tasks are many, and are taken only on request.
  void add_definitions(Segment& segment);
  void add_tasks(Segment& segment);

  template <class T>
  const T* find(Id id) const {
    const auto& table = std::get<Table<T>>(tables_);
    const auto entry = table.find(id);
    return entry == table.end() ? nullptr : &entry->second;
  }

  // The allocation that owns the storage which `id` is a view of.
  const Allocation* root_of(Id id) const;

 private:
  template <class T>
  using Table = std::unordered_map<Id, T>;

  template <class T>
  void add(std::vector<T> values);

  std::tuple<Table<Module>, Table<Stack>, Table<Device>, Table<Stream>, Table<Program>, Table<Kernel>,
             Table<Allocation>, Table<Task>, Table<Operator>>
      tables_;
};

}  // namespace kautopsy::store
