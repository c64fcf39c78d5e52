// What the checks have found in one command.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "config/tools.h"
#include "model/incident.h"
#include "model/violation.h"
#include "simulator/threads/regions.h"

namespace kautopsy::threads {

struct Found {
  Cause cause = Cause::unknown;
  Violation facts;
  RegionRef region;
  TurnRef turn;  // the one to blame
  TurnRef other;
};

// Thread-safe, so that those of a launch that hangs can be taken too.
class Findings {
 public:
  // `describe` is called for the first of each cause and pair of places, and for any that is graver.
  template <class Describe>
  void add(Cause cause, const void* place, const void* other_place, const Describe& describe,
           int gravity = 0) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[{cause, std::min(place, other_place), std::max(place, other_place)}];
    if (entry.hits++ == 0) untold_.push_back(&entry);
    if (gravity <= entry.gravity) return;
    entry.gravity = gravity;
    entry.found = {cause};
    describe(entry.found);
  }

  void add_unchecked(std::string reason);

  std::vector<Found> take();
  std::set<std::string> take_unchecked();

 private:
  struct Entry {
    Found found;
    uint64_t hits = 0;
    int gravity = -1;
  };

  std::mutex mutex_;
  std::map<std::tuple<Cause, const void*, const void*>, Entry> entries_;
  std::vector<Entry*> untold_;
  std::set<std::string> unchecked_;
};

BadAccess access_at(const Site& site);
BadAccess access_by(const Site& site, const ThreadView& thread);

// Something that a pointer can point into.
struct Extent {
  uint64_t begin = 0;
  uint64_t size = 0;
  Space space = Space::global;
  const Variable* variable = nullptr;
  Region* region = nullptr;
};

// Places the access in the object. `origin` is the pointer that the site's object names.
void describe_object(Found& found, BadAccess& access, const Object* named, const Extent& extent,
                     uint64_t origin, uint64_t address);

}  // namespace kautopsy::threads
