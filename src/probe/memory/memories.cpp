#include "probe/memory/memories.h"

#include <algorithm>

#include "probe/memory.h"
#include "probe/probe.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {

Memory::~Memory() {
  Recorder* current = PerProcess<Recorder>::peek();
  if (current == nullptr) return;
  events.memory_ending(*this);
  memories().remove(allocation_->id);
  current->log.append(Release{allocation_->id});
}

void watch(const std::shared_ptr<Memory>& memory) {
  if (is_watching()) memory->born_in_period = watch_period();
  events.memory_made(*memory);
  memories().add(memory);
}

void Memories::add(const std::shared_ptr<Memory>& memory) {
  const std::lock_guard lock(mutex_);
  live_.emplace(memory->allocation()->id, memory);
}

void Memories::remove(Id allocation) {
  const std::lock_guard lock(mutex_);
  live_.erase(allocation);
}

std::shared_ptr<Memory> Memories::find(Id allocation) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.find(allocation);
  return entry == live_.end() ? nullptr : entry->second.lock();
}

std::vector<std::shared_ptr<Memory>> Memories::all() {
  std::vector<std::shared_ptr<Memory>> alive;
  const std::lock_guard lock(mutex_);
  alive.reserve(live_.size());
  for (const auto& [id, weak] : live_) {
    if (auto memory = weak.lock()) alive.push_back(std::move(memory));
  }
  return alive;
}

std::vector<Ref<Allocation>> allocations_of(const LiveTask& launch) {
  std::vector<Ref<Allocation>> allocations;
  const auto add = [&](Id id) {
    if (auto allocation = launch.needed<Defined<Allocation>>(id))
      allocations.push_back(std::move(allocation));
  };
  for (const Argument& argument : launch.arguments) add(argument.allocation);
  std::ranges::for_each(launch.indirect_allocations, add);
  return allocations;
}

std::vector<Ref<Allocation>> roots_of(const LiveTask& launch) {
  std::vector<Ref<Allocation>> roots;
  for (Ref<Allocation> root : allocations_of(launch)) {
    while (root->parent != 0) root = root->needed<Defined<Allocation>>(root->parent);
    if (std::ranges::find(roots, root) == roots.end()) roots.push_back(std::move(root));
  }
  return roots;
}

}  // namespace kautopsy::probe
