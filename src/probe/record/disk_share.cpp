#include "probe/record/disk_share.h"

#include <algorithm>

#include "store/control_channel.h"

namespace kautopsy::probe {

bool DiskShare::spend(uint64_t bytes, uint64_t budget) {
  const std::lock_guard lock(mutex_);
  if (bytes > budget || spent_ > budget - bytes) return false;
  if ((spent_ + bytes > claimed_ || budget != budget_) && !claim(spent_ + bytes, budget)) return false;
  spent_ += bytes;
  return true;
}

bool DiskShare::claim(uint64_t least, uint64_t budget) {
  // What a process claims and never uses is lost to the others, so it is small beside both its use and the
  // budget.
  const uint64_t wanted = least + std::min((least / 2) + (64 * kibibyte), budget / 128);
  // Each says what it wants before it looks, so two cannot both take the last bytes.
  store::save_disk_claim(own_, wanted);
  uint64_t left = budget;
  for (const store::ProcessFolder& other : run_.processes()) {
    if (other.path != own_.path) left -= std::min(left, store::read_disk_claim(other));
  }
  budget_ = budget;
  claimed_ = least <= left ? std::min(wanted, left) : spent_;
  if (claimed_ != wanted) store::save_disk_claim(own_, claimed_);
  return least <= left;
}

}  // namespace kautopsy::probe
