#include "cuda/streams.h"

#include <algorithm>
#include <unordered_map>

#include "cuda/hooks.h"
#include "probe/threads.h"

namespace kautopsy::cuda {
namespace {

// By the driver's id, which is never used twice and also tells the default streams apart.
struct Streams {
  probe::Mutex mutex;
  std::unordered_map<uint64_t, MarkedStreamRef> by_id;
};

Streams& streams() { return probe::PerProcess<Streams>::get(); }

MarkedStreamRef open_marked_stream(CUstream handle, uint64_t id) {
  CUcontext owner = nullptr;
  ContextRef context = driver().cuStreamGetCtx(handle, &owner) == CUDA_SUCCESS ? context_of(owner) : nullptr;
  if (!context) return nullptr;
  auto stream = std::make_shared<MarkedStream>(handle, std::move(context));
  watch_for_faults();
  const std::lock_guard lock(streams().mutex);
  return streams().by_id.emplace(id, std::move(stream)).first->second;
}

template <class Condition>
void close_streams_if(const Condition& condition) {
  const std::lock_guard lock(streams().mutex);
  std::erase_if(streams().by_id, [&](const auto& entry) {
    if (!condition(entry.first, *entry.second)) return false;
    probe::close_stream(*entry.second->live());
    return true;
  });
}

}  // namespace

MarkedStream::MarkedStream(CUstream handle, ContextRef context)
    : context_(std::move(context)),
      live_(probe::open_stream(runtime(), context_->device, true)),
      mark_(context_) {
  unsigned flags = 0;
  if (handle == CU_STREAM_LEGACY) {  // NOLINT(performance-no-int-to-ptr)
    own_side_ = &context_->legacy_work;
    other_side_ = &context_->blocking_work;
  } else if (driver().cuStreamGetFlags(handle, &flags) != CUDA_SUCCESS ||
             (flags & CU_STREAM_NON_BLOCKING) == 0) {
    own_side_ = &context_->blocking_work;
    other_side_ = &context_->legacy_work;
  }
}

uint32_t MarkedStream::begin_task(CUstream handle) {
  const uint64_t other_work = other_side_ != nullptr ? other_side_->load() : 0;
  if (!is_interrupted_ && other_work == other_side_seen_) return written_;
  is_interrupted_ = false;
  other_side_seen_ = other_work;
  return write_mark(handle);
}

uint32_t MarkedStream::end_task(CUstream handle) {
  const uint32_t number = write_mark(handle);
  count_own_work();
  return number;
}

void MarkedStream::interrupt() {
  is_interrupted_ = true;
  count_own_work();
}

void MarkedStream::count_own_work() {
  if (own_side_ != nullptr) ++*own_side_;
}

// The lock keeps the numbers in order among threads that share the stream. It does not cover their tasks'
// calls, which can block: two tasks between the same marks are suspects together.
uint32_t MarkedStream::write_mark(CUstream handle) {
  const std::lock_guard lock(writing_);
  const uint32_t number = written_ + 1;
  if (!has_marks_) return number;
  const CUdeviceptr address = mark_.address();
  const CUresult result =
      address != 0 ? driver().cuStreamWriteValue32(handle, address, number, CU_STREAM_WRITE_VALUE_DEFAULT)
                   : CUDA_ERROR_NOT_SUPPORTED;
  if (result != CUDA_SUCCESS && !is_sticky(result)) {
    has_marks_ = false;
    probe::unchecked("", "the driver refused to mark a stream's progress with " +
                             runtime().error_name(result) +
                             ", so that stream's launches are not blamed, timed or waited for");
  }
  written_.store(number, std::memory_order_release);
  return number;
}

bool MarkedStream::is_stalled() {
  const uint32_t seen = mark_.value();
  return last_seen_.exchange(seen) == seen && seen != written_ && context_->health == Health::well;
}

std::optional<uint64_t> stream_id(CUstream handle) {
  unsigned long long id = 0;
  return driver().cuStreamGetId(handle, &id) == CUDA_SUCCESS ? std::optional<uint64_t>(id) : std::nullopt;
}

Destination destination_of(CUstream handle) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (driver().cuStreamIsCapturing(handle, &capture) != CUDA_SUCCESS) return {};
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return {.is_captured = true};
  const std::optional<uint64_t> id = stream_id(handle);
  if (!id) return {};
  {
    Streams& known = streams();
    const std::lock_guard lock(known.mutex);
    if (const auto found = known.by_id.find(*id); found != known.by_id.end())
      return {found->second->context().health == Health::well ? found->second : nullptr};
  }
  return {open_marked_stream(handle, *id)};
}

void interrupt_stream(CUstream handle) noexcept {
  guarded([&] {
    if (const MarkedStreamRef stream = destination_of(handle).stream) stream->interrupt();
  });
}

void interrupt_all_streams() {
  const std::lock_guard lock(streams().mutex);
  for (const auto& [id, stream] : streams().by_id) stream->interrupt();
}

void forget_stream(uint64_t id) {
  close_streams_if([id](uint64_t other, const MarkedStream&) { return other == id; });
}

void forget_streams_of(const Context& context) {
  close_streams_if([&](uint64_t, const MarkedStream& stream) { return &stream.context() == &context; });
}

bool has_work(const Context& context) {
  const std::lock_guard lock(streams().mutex);
  return std::ranges::any_of(streams().by_id, [&](const auto& entry) {
    return &entry.second->context() == &context && entry.second->has_work();
  });
}

bool is_any_stream_stalled() {
  bool is_any = false;
  const std::lock_guard lock(streams().mutex);
  for (const auto& [id, stream] : streams().by_id) is_any = stream->is_stalled() || is_any;
  return is_any;
}

}  // namespace kautopsy::cuda
