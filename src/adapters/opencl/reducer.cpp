#include "opencl/reducer.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "opencl/event_work.h"
#include "opencl/memory.h"
#include "opencl/reducer_programs.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t per_item = 32;
constexpr uint64_t per_group = reducer_group_size * per_item;
constexpr uint64_t max_groups = 1024;
// What a driver needs for the commands and buffers of one reduction, roughly.
constexpr uint64_t overhead_bytes = 64 * kibibyte;
constexpr auto patience_for_marks = 10s;

// One work-group's result, as reduce.cl writes it.
struct Partial {
  uint64_t nan, posinf, neginf, least, greatest, hash, sum, sum_error, squares;
  int64_t exponent;
  uint64_t real_size;

  double real(uint64_t bits) const {
    return real_size == sizeof(double) ? std::bit_cast<double>(bits)
                                       : std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
};

struct MarkWords {
  uint32_t nan, infinite, negative;
};

// A kernel may not read these as a buffer.
bool needs_copy(const Allocation& memory) {
  return memory.image || (memory.kind != AllocationKind::shared && (memory.flags & CL_MEM_WRITE_ONLY) != 0);
}

class Reducer : public probe::DeviceReading {
 public:
  Reducer(const probe::Readout& readout, cl_command_queue queue)
      : context_(info<cl_context>(next.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT)),
        device_(info<cl_device_id>(next.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE)),
        dtype_(readout.extent.dtype),
        depth_(readout.reading->depth),
        count_(readout.extent.rows * readout.extent.lanes),
        groups_(std::clamp<uint64_t>((count_ + per_group - 1) / per_group, 1, max_groups)),
        partials_(groups_ * sizeof(Partial)) {}

  uint64_t marks_size() const {
    return depth_.marks ? (count_ + per_item - 1) / per_item * sizeof(MarkWords) : 0;
  }
  const std::shared_ptr<probe::Work>& work() { return partials_.work(); }

  cl_event enqueue(const probe::Readout& readout, cl_command_queue queue, std::span<const cl_event> waits) {
    const Owned<cl_program> program = reducer_program(context_, device_, dtype_);
    const auto kernel =
        program ? owned(next.clCreateKernel(program.get(), "reduce", nullptr), next.clReleaseKernel)
                : nullptr;
    const Owned<cl_mem> partials = new_buffer(groups_ * sizeof(Partial));
    if (marks_size() != 0) marks_ = new_buffer(marks_size());
    const Allocation& memory = *readout.region->memory->allocation();
    const Owned<cl_mem> readable = needs_copy(memory) ? new_buffer(memory.size) : nullptr;
    if (!kernel || !partials || (marks_size() != 0 && !marks_) || partials_.destination() == nullptr ||
        !set_arguments(kernel.get(), readout, readable.get(), partials.get()))
      return nullptr;
    const EventWork copied(
        queue,
        readable ? as_cl(*readout.region->memory).enqueue_copy(queue, waits, readable.get()) : nullptr);
    if (readable && copied.event() == nullptr) return nullptr;
    if (readable) waits = {&copied.event(), 1};
    const size_t local = reducer_group_size;
    const size_t global = groups_ * reducer_group_size;
    EventWork reduced;
    cl_event read = nullptr;
    if (next.clEnqueueNDRangeKernel(queue, kernel.get(), 1, nullptr, &global, &local, wait_count(waits),
                                    wait_list(waits), reduced.slot()) != CL_SUCCESS) {
      reduced.disown();
      return nullptr;
    }
    if (next.clEnqueueReadBuffer(queue, partials.get(), CL_FALSE, 0, groups_ * sizeof(Partial),
                                 partials_.destination(), 1, reduced.slot(), &read) != CL_SUCCESS)
      return nullptr;
    partials_.work() = std::make_shared<EventWork>(queue, read);
    return read;
  }

  probe::Reading result() override {
    probe::Reading reading;
    const auto bytes = partials_.contents();
    if (!bytes) return {.contents = {.problem = "the device did not reduce it"}};
    numeric::Accumulator accumulator;
    uint64_t hash = 0;
    for (uint64_t group = 0; group < groups_; ++group) {
      Partial partial{};
      std::memcpy(&partial, bytes->data() + (group * sizeof partial), sizeof partial);
      accumulator.add(statistics_of(partial, count_in(group)));
      for (const uint64_t term : {partial.sum, partial.sum_error})
        accumulator.add_to_sum(partial.real(term), static_cast<int>(partial.exponent));
      hash += partial.hash;
    }
    const Statistics statistics = accumulator.result();
    if (marks_ && statistics.nonfinite() > 0 && !fetch_marks(reading.marks))
      return {.contents = {.problem = "the device did not tell where its non-finite values are"}};
    reading.contents.statistics = statistics;
    if (depth_.hash) reading.contents.hash = probe::device_hash_text(hash);
    return reading;
  }

 private:
  Owned<cl_mem> new_buffer(uint64_t size) const {
    return owned(next.clCreateBuffer(context_, CL_MEM_READ_WRITE, size, nullptr, nullptr),
                 next.clReleaseMemObject);
  }

  bool set_arguments(cl_kernel kernel, const probe::Readout& readout, cl_mem readable,
                     cl_mem partials) const {
    cl_uint index = 0;
    const auto set = [&](auto value) {
      return next.clSetKernelArg(kernel, index++, sizeof value, static_cast<const void*>(&value)) ==
             CL_SUCCESS;
    };
    const ClMemory& memory = as_cl(*readout.region->memory);
    const Allocation& allocation = *memory.allocation();
    if ((needs_copy(allocation) && readable == nullptr) || allocation.kind == AllocationKind::pipe ||
        memory.is_freed())
      return false;
    const bool has_memory =
        allocation.kind == AllocationKind::shared
            ? next.clSetKernelArgSVMPointer(kernel, index++, probe::pointer_to<void>(allocation.address)) ==
                  CL_SUCCESS
            : set(readable != nullptr ? readable : memory.handle());
    return has_memory && set(cl_ulong{readout.extent.offset - readout.region->start}) &&
           set(cl_ulong{count_}) && set(cl_ulong{readout.extent.lanes}) &&
           set(cl_ulong{readout.extent.row_stride}) && set(partials) && set(marks_.get());
  }

  uint64_t count_in(uint64_t group) const {
    const uint64_t rest = count_ % (groups_ * per_group);
    return (count_ / (groups_ * per_group) * per_group) +
           std::min(rest - std::min(rest, group * per_group), per_group);
  }

  // Without the mean, whose rounding would swamp the small terms of other groups.
  Statistics statistics_of(const Partial& partial, uint64_t count) const {
    Statistics statistics{
        .count = count, .nan = partial.nan, .posinf = partial.posinf, .neginf = partial.neginf};
    if (statistics.finite() == 0) return statistics;
    const std::array extremes{partial.least, partial.greatest};
    const uint64_t length = extremes.size();
    const int64_t stride = sizeof(uint64_t);
    const Statistics both = numeric::scan({extremes.data(), dtype_, {&length, 1}, {&stride, 1}});
    const auto exponent = static_cast<int>(partial.exponent);
    statistics.min = both.min;
    statistics.max = both.max;
    statistics.exact_min = both.exact_min;
    statistics.exact_max = both.exact_max;
    statistics.l2 = std::ldexp(std::sqrt(partial.real(partial.squares)), exponent);
    return statistics;
  }

  // On a queue of our own, since the program's may be waiting for the program.
  bool fetch_marks(numeric::Marks& marks) const {
    const auto queue =
        owned(next.clCreateCommandQueue(context_, device_, 0, nullptr), next.clReleaseCommandQueue);
    probe::Staging staging(marks_size());
    cl_event event = nullptr;
    if (!queue || staging.destination() == nullptr ||
        next.clEnqueueReadBuffer(queue.get(), marks_.get(), CL_FALSE, 0, marks_size(), staging.destination(),
                                 0, nullptr, &event) != CL_SUCCESS)
      return false;
    staging.work() = std::make_shared<EventWork>(nullptr, event);
    next.clFlush(queue.get());
    probe::wait_until(patience_for_marks, [&] { return staging.settle(); });
    const auto bytes = staging.contents();
    for (uint64_t index = 0; bytes && index < bytes->size() / sizeof(MarkWords); ++index) {
      MarkWords words{};
      std::memcpy(&words, bytes->data() + (index * sizeof words), sizeof words);
      const auto placed = [&](uint32_t half) { return uint64_t{half} << (index % 2 * per_item); };
      marks.append({index / 2, placed(words.nan), placed(words.infinite), placed(words.negative)});
    }
    return bytes.has_value();
  }

  cl_context context_;
  cl_device_id device_;
  DType dtype_;
  probe::Depth depth_;
  uint64_t count_;
  uint64_t groups_;
  probe::Staging partials_;
  Owned<cl_mem> marks_;
};

}  // namespace

EnqueuedReduction enqueue_reduction(const probe::Readout& readout, cl_command_queue queue,
                                    std::span<const cl_event> waits) {
  auto reducer = std::make_unique<Reducer>(readout, queue);
  cl_event event = reducer->enqueue(readout, queue, waits);
  if (event == nullptr) return {};
  EnqueuedReduction enqueued{nullptr, reducer->work(), event, reducer->marks_size() + overhead_bytes};
  if (const Allocation& memory = *readout.region->memory->allocation(); needs_copy(memory))
    enqueued.bytes_held += memory.size;
  enqueued.reading = std::move(reducer);
  return enqueued;
}

}  // namespace kautopsy::opencl
