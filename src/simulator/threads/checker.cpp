#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

uint64_t checked_launches;

}  // namespace

Checker::Checker(Launch& launch, const SharedLayout& layout)
    : ordering(history().now),
      launch_(&launch),
      layout_(&layout),
      history_(&history()),
      serial_(++checked_launches) {
  history_->begin_launch(launch.turn);
  first_tick_ = history_->now;
  settled_ = std::min(history_->settled_for(*launch.turn), first_tick_ - 1);
  if (has(racecheck_tool) && history_->has_forgotten_rival_of(*launch.turn))
    launch.findings.add_unchecked("races with launches of other streams are sought only among the latest");
}

Checker::~Checker() {
  if (has(racecheck_tool) && (ordering.forgotten() != 0 || history_->now > last_tick))
    launch_->findings.add_unchecked("it synchronises so often that races were sought in only a part of it");
}

void Checker::resume_block(Block& block) {
  ordering.resume(block);
  close_windows(block);
}

void Checker::begin_block(Block& block) {
  ordering.begin(block);
  block.shared_marks.assign(layout_->size, unwritten_mark);
  const KernelCode& kernel = *launch_->kernel;
  if (kernel.local_size == 0 && (kernel.flags & KernelCode::calls_unknown) == 0) return;
  for (const Thread& thread : block.threads()) {
    thread.extras->locals.clear();
    thread.extras->local_marks.clear();
  }
}

}  // namespace kautopsy::threads
