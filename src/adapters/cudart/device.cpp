#include "cudart/device.h"

#include <pthread.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "cudart/allocations.h"
#include "cudart/graphs.h"
#include "simulator/threads/transfers.h"

namespace kautopsy::cudart {
namespace {

// As on a GPU, the host waits when it is this far ahead.
constexpr uint64_t most_jobs = 1024;
constexpr uint64_t stack_for_calls = 64;  // as a multiple of a GPU's, whose frames are smaller

cudaError_t error_for(threads::Failure failure) {
  using threads::Failure;
  if (failure == Failure::none) return cudaSuccess;
  if (failure == Failure::assertion) return cudaErrorAssert;
  if (failure == Failure::stack_overflow) return cudaErrorHardwareStackError;
  return failure == Failure::trap ? cudaErrorLaunchFailure : cudaErrorIllegalAddress;
}

void transfer(const TransferCommand& command, threads::TransferCheck* check) {
  const auto& [to, from, extent, pattern, staged] = command;
  for (size_t slice = 0; slice < extent.depth; ++slice) {
    for (size_t row = 0; row < extent.height; ++row) {
      const uint64_t target = threads::untagged(to.address) + (slice * to.slice_pitch) + (row * to.pitch);
      const uint64_t source =
          threads::untagged(from.address) + (slice * from.slice_pitch) + (row * from.pitch);
      if (check != nullptr) check->copy(to.region.get(), target, from.region.get(), source, extent.width);
      char* bytes = threads::at_address(target);
      if (pattern.empty()) std::memmove(bytes, threads::at_address(source), extent.width);
      if (pattern.size() == 1) std::memset(bytes, pattern.front(), extent.width);
      for (size_t at = 0; pattern.size() > 1 && at < extent.width; at += pattern.size())
        pattern.copy(bytes + at, pattern.size());
    }
  }
}

}  // namespace

Device& device() {
  static auto* const one = new Device;
  return *one;
}

uint32_t Device::take_lane() {
  // A lane that is still busy would seem to order its old commands before the new.
  const auto is_idle = [this](uint32_t lane) { return known_to_host_.of(lane) == lane_counts_[lane]; };
  if (const auto found = std::ranges::find_if(free_lanes_, is_idle); found != free_lanes_.end()) {
    const uint32_t lane = *found;
    free_lanes_.erase(found);
    return lane;
  }
  lane_counts_.push_back(0);
  return static_cast<uint32_t>(lane_counts_.size() - 1);
}

Stream& Device::open_stream(unsigned flags) {
  auto stream = std::make_unique<Stream>();
  stream->lane = take_lane();
  stream->id = ++opened_streams_;
  stream->flags = flags;
  stream->recorded = open_recorded_stream();
  const Stream* handle = stream.get();
  return *(streams_[handle] = std::move(stream));
}

void Device::close_stream(Stream& stream) {
  close_recorded_stream(stream.recorded);
  give_back_lane(stream.lane);
  streams_.erase(&stream);
}

Stream& Device::stream(cudaStream_t handle) {
  thread_local Stream* per_thread = nullptr;
  // NOLINTBEGIN(performance-no-int-to-ptr): the header's constants
  const bool is_legacy = handle == nullptr || handle == cudaStreamLegacy;
  if (is_legacy || handle == cudaStreamPerThread) {
    // NOLINTEND(performance-no-int-to-ptr)
    Stream*& known = is_legacy ? legacy_ : per_thread;
    if (known == nullptr) known = &open_stream(cudaStreamDefault);
    return *known;
  }
  const auto found = streams_.find(reinterpret_cast<const Stream*>(handle));
  require(found != streams_.end(), cudaErrorInvalidResourceHandle);
  return *found->second;
}

void Device::join_implicit_streams(Stream& stream) {
  if (&stream == legacy_) stream.past.join(blocking_);
  if (legacy_ != nullptr && stream.flags != cudaStreamNonBlocking) stream.past.join(legacy_->past);
}

void Device::submit(Stream& stream, Command command) {
  if (stream.capture) {
    capture(stream, std::move(command));
    return;
  }
  join_implicit_streams(stream);
  enqueue(stream, stream.lane, stream.past, std::move(command));
  if (stream.flags != cudaStreamNonBlocking) blocking_.join(stream.past);
  if (everything_.ticket > most_jobs && everything_.ticket % (most_jobs / 4) == 0)
    await(everything_.ticket - most_jobs);
}

void Device::enqueue(Stream& stream, uint32_t lane, Clock& past, Command command, const NodePlace* node) {
  if (!std::exchange(has_started_, true)) start();
  past.join(known_to_host_);
  past.raise(lane, ++lane_counts_[lane]);
  everything_.past.raise(lane, lane_counts_[lane]);
  stream.ticket = ++everything_.ticket;
  Recording recording(command, stream.recorded, node);
  Job job{std::move(command),
          std::make_shared<threads::Turn>(lane, lane_counts_[lane], past, known_to_host_, recording.task()),
          recording.record(), stack_for_calls * limits[cudaLimitStackSize], limits[cudaLimitMallocHeapSize]};
  {
    const std::lock_guard lock(queue_mutex_);
    jobs_.push_back(std::move(job));
  }
  has_job_.notify_one();
  recording.accept();
}

void Device::start() {
  // The program's signals are for its own threads.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) sigdelset(&blocked, number);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  std::thread([this] { work(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_atfork(nullptr, nullptr, [] { device().fault_ = cudaErrorInitializationError; });
  static_cast<void>(std::atexit([] { device().finish_at_exit(); }));
}

// A GPU would drop what is left, but then it would go unchecked.
void Device::finish_at_exit() {
  constexpr std::chrono::seconds patience(60);
  if (!is_recording() || fault_ == cudaErrorInitializationError) return;
  const RecordedWait wait;
  std::unique_lock lock(queue_mutex_);
  const bool has_finished = has_finished_.wait_for(lock, patience, [this] { return jobs_.empty(); });
  lock.unlock();
  if (!has_finished) note_unchecked("the device had not finished its work when the program ended");
  poll_recorded_commands();
}

cudaError_t Device::perform(const Job& job) {
  if (const auto* command = std::get_if<LaunchCommand>(&job.command)) {
    threads::Launch launch{command->kernel,
                           command->grid,
                           command->block,
                           command->shared_size,
                           command->is_cooperative,
                           job.stack_size,
                           job.heap_size,
                           command->arguments.data(),
                           job.record ? job.record->tools : 0,
                           job.turn};
    const RunningLaunch running(job.record, launch);
    threads::run(launch);
    return error_for(launch.failure);
  }
  threads::Findings findings;
  const ToolSet tools = job.record ? job.record->tools : 0;
  threads::TransferCheck check(job.turn, tools, findings);
  if (const auto* command = std::get_if<TransferCommand>(&job.command)) {
    for (const RegionRef& region : {command->to.region, command->from.region}) {
      if (region && region->is_freed) return cudaErrorIllegalAddress;
    }
    transfer(*command, is_recording() ? &check : nullptr);
  }
  if (const auto* command = std::get_if<HostCommand>(&job.command)) command->function();
  if (const auto* command = std::get_if<ReleaseCommand>(&job.command)) {
    check.release(*command->region);
    release_now(*command->region);
  }
  report(findings, job.record.get());
  return cudaSuccess;
}

void Device::work() {
  pthread_setname_np(pthread_self(), "kautopsy-device");
  std::unique_lock lock(queue_mutex_);
  for (;;) {
    has_job_.wait(lock, [this] { return !jobs_.empty(); });
    Job job = std::move(jobs_.front());
    lock.unlock();
    const bool is_dropped = fault_ != cudaSuccess && !std::holds_alternative<ReleaseCommand>(job.command);
    cudaError_t error = fault_;
    if (!is_dropped) {
      if (job.record) job.record->begin();
      try {
        error = perform(job);
      } catch (const std::bad_alloc&) {
        error = cudaErrorLaunchOutOfResources;
      }
    }
    if (job.record) job.record->end(error, is_dropped);
    if (error != cudaSuccess) fault_ = error;
    job = {};
    lock.lock();
    jobs_.pop_front();
    ++finished_;
    has_finished_.notify_all();
  }
}

void Device::await(uint64_t ticket) {
  api_mutex().unlock();
  {
    std::unique_lock lock(queue_mutex_);
    has_finished_.wait(lock, [&] { return finished_ >= ticket; });
  }
  api_mutex().lock();
}

void Device::wait_for(const Position& position) {
  require(!position.capture, cudaErrorStreamCaptureUnsupported);
  const Clock past = position.past;
  const RecordedWait wait;
  await(position.ticket);
  known_to_host_.join(past);
  poll_recorded_commands();
  threads::flush_printed_text();
  begin_call();
}

void Device::wait_for_all() { wait_for(everything_); }

void Device::query(const Position& position) {
  {
    const std::lock_guard lock(queue_mutex_);
    require(finished_ >= position.ticket, cudaErrorNotReady);
  }
  wait_for(position);
}

void Device::reset() {
  if (fault_ == cudaErrorInitializationError) return;
  await(everything_.ticket);
  known_to_host_.join(everything_.past);
  poll_recorded_commands();
  threads::flush_printed_text();
  fault_ = cudaSuccess;
  release_everything();
}

}  // namespace kautopsy::cudart
