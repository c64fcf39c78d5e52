#include "probe/memory/snapshot.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "probe/memory/memories.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

constexpr uint64_t comfortable_bytes = 256 * mebibyte;

struct Stagings {
  std::atomic<uint64_t> unsettled = 0;
  std::mutex mutex;
  std::vector<std::pair<std::shared_ptr<Work>, std::shared_ptr<char>>> abandoned;
};

Stagings& stagings() { return PerProcess<Stagings>::get(); }

}  // namespace

void wait_for_room(const std::function<uint64_t()>& bytes_needed) {
  if (this_thread().callback_depth > 0 || bytes_needed() <= comfortable_bytes) return;
  wait_until(recorder().config.wait_limit, [&] {
    if (bytes_needed() <= comfortable_bytes) return true;
    bool can_progress = false;
    for (const Observation& one : recorder().tracker.poll(Tracker::Depth::heads)) {
      if (!one.flight->accepted) continue;
      one.flight->work->flush();
      can_progress = can_progress || !(one.flight->task->open_gate() || one.flight->may_talk_to_host);
    }
    return !can_progress;
  });
}

// Not zeroed: the pages then cost nothing until the copy runs.
Staging::Staging(uint64_t size) : size_(size), memory_(static_cast<char*>(std::malloc(size)), std::free) {
  stagings().unsettled += size_;
}

Staging::~Staging() {
  if (settle()) return;
  stagings().unsettled -= size_;
  const std::lock_guard lock(stagings().mutex);
  stagings().abandoned.emplace_back(std::move(work_), std::move(memory_));
}

bool Staging::settle() {
  std::shared_ptr<Work> work;
  const std::lock_guard lock(mutex_);
  if (settled_) return true;
  const Progress progress = work_ ? work_->status().progress : Progress::failed;
  if (!has_ended(progress)) return false;
  settled_ = true;
  complete_ = progress == Progress::complete;
  stagings().unsettled -= size_;
  work = std::move(work_);
  return true;
}

std::optional<std::string_view> Staging::contents() {
  if (!settle() || !complete_) return std::nullopt;
  return std::string_view(memory_.get(), size_);
}

uint64_t Staging::unsettled_bytes() { return stagings().unsettled; }

void Staging::free_abandoned() {
  decltype(Stagings::abandoned) taken;
  {
    const std::lock_guard lock(stagings().mutex);
    taken.swap(stagings().abandoned);
  }
  std::erase_if(taken, [](const auto& copy) { return has_ended(copy.first->status().progress); });
  const std::lock_guard lock(stagings().mutex);
  stagings().abandoned.insert(stagings().abandoned.end(), taken.begin(), taken.end());
}

Snapshot::Snapshot(Flight& flight) {
  const std::vector<Ref<Allocation>> roots = roots_of(*flight.task);
  const uint64_t limit = recorder().config.capture_limit;
  uint64_t size = 0;
  for (const Ref<Allocation>& root : roots) size += root->size;
  wait_for_room([&] { return Staging::unsettled_bytes() + std::min(size, limit); });
  // A launch that was asked for by number is copied whatever else is waiting.
  uint64_t room = flight.capture_requested ? limit : limit - std::min(limit, Staging::unsettled_bytes());
  for (const Ref<Allocation>& root : roots) {
    auto memory = memories().find(root->id);
    if (!memory || root->size > room) continue;
    auto staging = std::make_unique<Staging>(root->size);
    if (staging->destination() == nullptr) continue;
    room -= root->size;
    Staging& kept = *copies_.emplace_back(root->id, std::move(staging)).second;
    flight.copies.push_back({std::move(memory), kept.destination(), &kept.work()});
  }
}

std::optional<std::string_view> Snapshot::contents(Id allocation) {
  for (const auto& [id, staging] : copies_) {
    if (id == allocation) return staging->contents();
  }
  return std::nullopt;
}

void Snapshot::settle() {
  for (const auto& [id, staging] : copies_) staging->settle();
}

}  // namespace kautopsy::probe
