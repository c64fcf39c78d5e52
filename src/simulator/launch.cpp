// Programs first run side by side on all cores. If two of them meet in memory, the launch is undone and they
// run again in order, where the race detector is exact. So no finding depends on the threads' timing.
#include "simulator/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>

#include "base/sizes.h"
#include "numeric/parallel.h"
#include "simulator/run/interpreter.h"

namespace kautopsy::simulator {
namespace {

// As many as the largest GPUs hold at once. Programs that wait for more than these hang there too.
constexpr size_t max_waiting_programs = 4736;
constexpr uint64_t max_saved_bytes = gibibyte;

uint64_t programs_in(const Launch& launch) {
  return uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
}

// In lanes.
uint64_t effort_of(const Launch& launch) {
  return std::min<uint64_t>(programs_in(launch), UINT32_MAX) *
         std::min<uint64_t>(launch.executable->kernel.effort, 1 << 28);
}

size_t workers_for(const Launch& launch) {
  return std::min(numeric::threads_for(effort_of(launch) * sizeof(float)), programs_in(launch));
}

void set_up(Attempt& attempt, Launch& launch) {
  if (launch.objects.size() > max_objects)
    throw Unsupported(fmt::format("pointers to more than {} tensors", max_objects));
  attempt.launch = &launch;
  attempt.traffic = traffic_of(launch);
  for (const Object& object : launch.objects)
    attempt.views.emplace_back(object, launch.storages[object.storage]);
}

void publish_loop(const Launch& launch, const Interpreter& program) {
  launch.long_loop->instruction = program.loop_spot().instruction;
  launch.long_loop->program = program.loop_spot().program;
  launch.long_loop->rounds = program.loop_rounds();
}

// A program that ends is in its loop no more.
Pause take_turn(const Launch& launch, Interpreter& program, uint64_t number) {
  const Pause pause = program.resume();
  if (pause >= Pause::yielded) {
    publish_loop(launch, program);
  } else if (launch.long_loop->program == number && launch.long_loop->rounds != 0) {
    launch.long_loop->rounds = 0;
  }
  return pause;
}

// Nothing if the attempt was abandoned.
std::optional<Notes> run_side_by_side(Attempt& attempt) {
  const uint64_t total = programs_in(*attempt.launch);
  const size_t workers = workers_for(*attempt.launch);
  const uint64_t batch = std::max<uint64_t>(total / workers / 16, 1);
  std::atomic<uint64_t> next = 0;
  std::mutex mutex;
  Notes notes;
  numeric::run_on_threads(workers, [&] {
    try {
      Worker worker{&attempt};
      Interpreter program(worker);
      for (uint64_t first = 0; (first = next.fetch_add(batch)) < total;) {
        for (uint64_t number = first; number < std::min(first + batch, total); ++number) {
          program.start(number);
          Pause pause = Pause::yielded;
          while (pause == Pause::yielded && !attempt.is_abandoned)
            pause = take_turn(*attempt.launch, program, number);
          if (pause != Pause::ended) attempt.is_abandoned = true;
          if (attempt.is_abandoned) return;
        }
      }
      const std::lock_guard lock(mutex);
      notes.add_all(worker.notes);
    } catch (const std::exception&) {
      attempt.is_abandoned = true;
    }
  });
  return attempt.is_abandoned ? std::nullopt : std::optional(std::move(notes));
}

// Starts the programs by their numbers, and gives those that wait a turn whenever one has ended.
class Schedule {
 public:
  explicit Schedule(Worker& worker) : worker_(&worker), launch_(worker.attempt->launch) {}

  void run() {
    while (!has_failed_ && (next_ < programs_in(*launch_) || !waiting_.empty())) {
      const bool can_start = next_ < programs_in(*launch_) && waiting_.size() < max_waiting_programs;
      if (can_start && !start_next()) continue;
      if (has_failed_ || resume_waiting() || can_start) continue;
      worker_->notes.add({.cause = Cause::endless_loop,
                          .spot = waiting_.front().program->loop_spot(),
                          .hits = waiting_.size()});
      return;
    }
  }

 private:
  struct Waiting {
    std::unique_ptr<Interpreter> program;
    uint64_t number = 0;
    std::optional<uint64_t> stuck_since;  // as Worker::changes counts
  };

  // Says whether the program is over.
  bool give_turn(Waiting& one) {
    const Pause pause = take_turn(*launch_, *one.program, one.number);
    one.stuck_since = pause == Pause::stuck ? std::optional(worker_->changes) : std::nullopt;
    has_failed_ = has_failed_ || pause == Pause::failed;
    if (pause >= Pause::yielded) return false;
    spare_ = std::move(one.program);
    return true;
  }

  bool start_next() {
    Waiting one{spare_ ? std::move(spare_) : std::make_unique<Interpreter>(*worker_), next_++};
    one.program->start(one.number);
    if (give_turn(one)) return true;
    waiting_.push_back(std::move(one));
    return false;
  }

  // Says whether any could go on.
  bool resume_waiting() {
    bool has_moved = false;
    for (auto one = waiting_.begin(); one != waiting_.end() && !has_failed_;) {
      const bool can_move = one->stuck_since != worker_->changes;
      has_moved = has_moved || can_move;
      one = can_move && give_turn(*one) ? waiting_.erase(one) : std::next(one);
    }
    return has_moved;
  }

  Worker* worker_;
  const Launch* launch_;
  uint64_t next_ = 0;
  std::list<Waiting> waiting_;
  std::unique_ptr<Interpreter> spare_;
  bool has_failed_ = false;
};

Outcome run_in_order(Attempt& attempt) {
  attempt.is_in_order = true;
  attempt.meetings.reset();
  if (attempt.has_tool(racecheck_tool) && std::ranges::any_of(attempt.traffic, &Traffic::may_race))
    attempt.races.emplace(attempt.traffic);
  Worker worker{&attempt};
  Schedule(worker).run();
  Outcome outcome{worker.notes.findings(*attempt.launch), {}, std::move(worker.printed)};
  if (attempt.races && attempt.races->has_given_up())
    outcome.unchecked.emplace_back(
        "racecheck ran out of room for the history of its accesses, and missed the later ones");
  return outcome;
}

// A kernel that reads nothing that it writes does the same when it runs again.
bool needs_undoing(const Attempt& attempt) {
  return std::ranges::any_of(attempt.traffic,
                             [](const Traffic& one) { return one.is_read && one.is_written; });
}

bool is_worth_trying_side_by_side(const Attempt& attempt) {
  const Launch& launch = *attempt.launch;
  const Kernel& kernel = launch.executable->kernel;
  const auto prints = [](const Instruction& instruction) { return instruction.op == Op::print; };
  if (kernel.has_atomics || launch.executable->has_met || std::ranges::any_of(kernel.code, prints))
    return false;
  uint64_t written = 0;
  for (const Traffic& one : attempt.traffic) {
    if (one.is_written && one.is_read_in_open_loop) return false;
    written += one.is_written ? one.size : 0;
  }
  // Telling meetings is cheaper than the race detector, even on one thread.
  if (workers_for(launch) == 1 && !attempt.has_tool(racecheck_tool)) return false;
  if (!needs_undoing(attempt)) return written / 64 <= effort_of(launch);
  return written <= std::min(effort_of(launch), max_saved_bytes);
}

struct SavedStorage {
  Storage* storage;
  std::string bytes;
  std::shared_ptr<Definedness> definedness;
};

std::vector<SavedStorage> save_what_is_written(const Attempt& attempt) {
  std::vector<SavedStorage> saved;
  for (size_t index = 0; index < attempt.traffic.size() && needs_undoing(attempt); ++index) {
    Storage& storage = attempt.launch->storages[index];
    if (attempt.traffic[index].is_written && storage.size != 0)
      saved.push_back({&storage,
                       {storage.data, storage.size},
                       storage.definedness ? storage.definedness->copy() : nullptr});
  }
  return saved;
}

}  // namespace

Executable::Executable(Kernel finished) : kernel(std::move(finished)) {
  for (const Instruction& instruction : kernel.code)
    loops.push_back(is_lanewise(instruction.op) ? loop_for(kernel, instruction) : nullptr);
}

Outcome simulate(Launch& launch) {
  if (programs_in(launch) == 0) return {};
  Attempt attempt;
  set_up(attempt, launch);
  if (is_worth_trying_side_by_side(attempt)) {
    const std::vector<SavedStorage> saved = save_what_is_written(attempt);
    attempt.meetings.emplace(attempt.traffic);
    if (const std::optional<Notes> notes = run_side_by_side(attempt)) return {notes->findings(launch)};
    for (const auto& [storage, bytes, definedness] : saved) {
      std::ranges::copy(bytes, storage->data);
      storage->definedness = definedness;
    }
  }
  return run_in_order(attempt);
}

bool is_provably_safe(Launch& launch) {
  if (programs_in(launch) == 0) return true;
  const Kernel& kernel = launch.executable->kernel;
  if (kernel.loads_decide_addresses || kernel.makes_pointers) return false;
  Attempt attempt;
  set_up(attempt, launch);
  attempt.only_addresses = true;
  const std::optional<Notes> notes = run_side_by_side(attempt);
  return notes && notes->is_empty();
}

std::optional<BadAccess> long_loop_of(const Launch& launch) {
  const LongLoop& loop = *launch.long_loop;
  const uint64_t rounds = loop.rounds;
  if (rounds == 0) return std::nullopt;
  BadAccess access = access_at(launch, {loop.instruction, no_lane, loop.program});
  access.hits = rounds;
  return access;
}

}  // namespace kautopsy::simulator
