// memcheck: an access must stay in the object that its pointer comes from.
#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

bool holds(const Extent& extent, uint64_t address, uint64_t size) {
  return fits_in(extent.begin, extent.size, address, size);
}

// The site's hint is the index of the last that fitted.
template <class Item, class Fits>
const Item* find_with_hint(const std::vector<Item>& items, Site& site, const Fits& fits) {
  if (site.hint < items.size() && fits(items[site.hint])) return &items[site.hint];
  const auto found = std::ranges::find_if(items, fits);
  if (found == items.end()) return nullptr;
  site.hint = found - items.begin();
  site.launch = 0;
  return &*found;
}

}  // namespace

char* Checker::nowhere(uint64_t size) {
  nowhere_.assign(size, 0);
  return nowhere_.data();
}

void Checker::note_use(Region& region, const Site& site) {
  region.last_launch = serial_;
  const Turn& turn = *launch_->turn;
  std::erase_if(region.uses, [&](const Use& use) { return use.turn->is_in(turn.past); });
  std::erase_if(region.transfers, [&](const Transfer& one) { return one.turn->is_in(turn.host); });
  region.uses.push_back({launch_->turn, &site});
}

Region* Checker::learn_region(Site& site, uint64_t pointer) {
  Region* region = regions().around(pointer).get();
  if (region == nullptr) return nullptr;
  site.launch = serial_;
  site.hint = reinterpret_cast<uint64_t>(region);
  if (region->last_launch != serial_) note_use(*region, site);
  return region;
}

Region* Checker::region_around(Site& site, uint64_t pointer) {
  const bool is_known = site.launch == serial_ && at_address<Region>(site.hint)->is_origin_of(pointer);
  return is_known ? at_address<Region>(site.hint) : learn_region(site, pointer);
}

bool Checker::find_extent(Thread& thread, Site& site, uint64_t pointer, Target& target) {
  if (const auto shared = reinterpret_cast<uint64_t>(thread.shared); pointer - shared < layout_->size) {
    const Extent* extent = find_with_hint(
        layout_->extents, site, [&](const Extent& one) { return pointer - shared - one.begin <= one.size; });
    if (extent == nullptr) return false;
    target.extent = *extent;
    target.extent.begin += shared;
    target.marks = thread.owner->shared_marks.data() + (target.address - shared);
    return true;
  }
  if (const auto top = reinterpret_cast<uint64_t>(thread.stack);
      top - pointer < thread.owner->worker().stacks.size()) {
    const Local* local = find_with_hint(thread.extras->locals, site, [&](const Local& one) {
      return pointer - one.begin < one.variable->size;
    });
    // The arguments of a call that was not inlined lie in no variable.
    target.extent = {.begin = top - thread.owner->worker().stacks.size(),
                     .size = thread.owner->worker().stacks.size(),
                     .space = Space::local};
    target.marks = nullptr;
    if (local == nullptr) return true;
    target.extent = {local->begin, local->variable->size, Space::local, local->variable};
    target.marks = thread.extras->local_marks.data() + local->first_mark + (target.address - local->begin);
    return true;
  }
  Region* region = region_around(site, pointer);
  if (region == nullptr) return false;
  target.extent = {region->begin, region->size, region->space, region->variable, region};
  target.marks = nullptr;
  return true;
}

void Checker::report_access(const Thread& thread, Cause cause, const Target& target) {
  const Site& site = *target.site;
  report(memcheck_tool, cause, &site, nullptr, [&](Found& found) {
    BadAccess access = access_by(site, thread);
    access.size = target.size;
    if (target.extent.begin != 0) {
      describe_object(found, access, site.object, target.extent, target.origin, target.address);
    } else {
      constexpr uint64_t null_page = 4096;
      found.facts.object = {.name = site.object != nullptr ? site.object->name : "",
                            .is_null = target.origin < null_page,
                            .is_known = false};
      access.address = target.address;
    }
    found.facts.access = std::move(access);
  });
}

bool Checker::locate_stray(Thread& thread, Target& target, bool has_origin) {
  Site& site = *target.site;
  // A pointer from memory may have been moved off its object, or lie where one variable ends and the next
  // begins.
  const bool is_doubtful =
      !has_origin || (target.origin == target.extent.begin && target.address < target.origin &&
                      !site.has(Site::has_variable) && target.extent.variable != nullptr);
  Target other = target;
  site.launch = 0;
  if (is_doubtful && find_extent(thread, site, target.address, other) &&
      (!has_origin || other.extent.begin + other.extent.size == target.origin))
    target = other;
  if (target.extent.begin == 0 || !holds(target.extent, target.address, target.size)) {
    const bool is_freed = target.extent.region != nullptr && target.extent.region->is_freed;
    report_access(thread, is_freed ? Cause::use_after_free : Cause::out_of_bounds, target);
    return false;
  }
  return true;
}

bool Checker::locate(Thread& thread, Site& site, uint64_t pointer, uint64_t origin, uint64_t size,
                     Target& target) {
  target.site = &site;
  target.address = untagged(pointer);
  target.origin = untagged(origin);
  target.size = size;
  const bool has_origin = find_extent(thread, site, target.origin, target);
  if ((!has_origin || !holds(target.extent, target.address, size)) &&
      !locate_stray(thread, target, has_origin))
    return false;
  // Local variables live in registers, where libraries rightly take arrays for vectors.
  if ((target.address & (site.alignment - 1)) != 0 && target.extent.space != Space::local)
    report_access(thread, Cause::misaligned, target);
  if (const Region* region = target.extent.region) {
    const bool is_forbidden = region->space == Space::constant && site.has(Site::writes);
    if (region->is_freed || is_forbidden) {
      report_access(thread, region->is_freed ? Cause::use_after_free : Cause::read_only_write, target);
      return false;
    }
  }
  return true;
}

}  // namespace kautopsy::threads
