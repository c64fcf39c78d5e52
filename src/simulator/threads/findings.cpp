#include "simulator/threads/findings.h"

#include <utility>

namespace kautopsy::threads {
namespace {

SourceLine source_line(const Line& line) {
  return {line.file, static_cast<uint32_t>(line.line), static_cast<uint32_t>(line.column), line.function,
          line.text};
}

std::string_view name_of(Space space) {
  constexpr auto names = std::to_array<std::string_view>(
      {"global", "constant", "managed", "pinned", "global", "shared", "dynamic shared", "local"});
  return names.at(static_cast<size_t>(space));
}

}  // namespace

void Findings::add_unchecked(std::string reason) {
  const std::lock_guard lock(mutex_);
  unchecked_.insert(std::move(reason));
}

std::vector<Found> Findings::take() {
  const std::lock_guard lock(mutex_);
  std::vector<Found> all;
  for (Entry* entry : std::exchange(untold_, {})) {
    // A race is not sought again once it is found.
    if (auto& access = entry->found.facts.access; access && !access->work_item.empty())
      access->hits = entry->found.cause == Cause::race ? 1 : entry->hits;
    all.push_back(std::move(entry->found));
  }
  return all;
}

std::set<std::string> Findings::take_unchecked() {
  const std::lock_guard lock(mutex_);
  return std::exchange(unchecked_, {});
}

BadAccess access_at(const Site& site) {
  BadAccess access{.operation = site.operation,
                   .reads = site.has(Site::reads),
                   .writes = site.has(Site::writes),
                   .size = site.size,
                   .alignment = static_cast<uint32_t>(site.alignment),
                   .is_of_thread = true};
  for (const Line* line = site.line; line != nullptr; line = line->caller)
    access.lines.push_back(source_line(*line));
  return access;
}

BadAccess access_by(const Site& site, const ThreadView& thread) {
  BadAccess access = access_at(site);
  size_t axes = thread.thread.size();
  while (axes > 1 && thread.block_size.at(axes - 1) == 1 && thread.grid_size.at(axes - 1) == 1) --axes;
  access.work_item.assign(thread.thread.begin(), thread.thread.begin() + axes);
  access.group.assign(thread.block.begin(), thread.block.begin() + axes);
  return access;
}

void describe_object(Found& found, BadAccess& access, const Object* named, const Extent& extent,
                     uint64_t origin, uint64_t address) {
  const Object* declared = extent.variable != nullptr ? extent.variable->object : nullptr;
  const bool is_declared = declared != nullptr && declared->declaration != nullptr;
  // Dynamic shared memory has as many names as it has declarations.
  if (named == nullptr || (is_declared && extent.space != Space::dynamic_shared)) {
    named = declared;
    origin = extent.begin;
  }
  AccessedObject& object = found.facts.object;
  object = {.space = std::string(name_of(extent.space)),
            .begin = static_cast<int64_t>(extent.begin - origin),
            .end = static_cast<int64_t>(extent.begin + extent.size - origin)};
  if (named != nullptr) {
    object.name = named->name;
    object.element_type = named->element_type;
    object.element_size = named->element_size;
  }
  if (is_declared) object.declaration = source_line(*declared->declaration);
  access.offset = static_cast<int64_t>(address - origin);
  if (extent.region != nullptr) found.region = extent.region->shared_from_this();
}

}  // namespace kautopsy::threads
