#include "torch/cuda/cuda_driver.h"

#include <sys/mman.h>

#include <cstdlib>

#include "probe/threads.h"
#include "torch/cuda/scan_kernels.h"
#include "torch/cuda/scan_plan.h"
#include "torch/device/portable_driver.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch::cuda {
namespace {

constexpr int8_t cuda_device_type = 1;
constexpr size_t page_size = 4096;

// The driver tears itself down in exit handlers, and a thread of ours must not be in it then.
struct Polling {
  Polling() {
    static_cast<void>(std::atexit([] {
      if (Polling* polling = probe::PerProcess<Polling>::peek()) {
        polling->has_stopped = true;
        probe::wait_until(std::chrono::seconds(1), [&] { return polling->under_way == 0; });
      }
    }));
  }

  std::atomic<int> under_way = 0;
  std::atomic<bool> has_stopped = false;
};

// Its handle is its address on the device. The memory is ours, so it outlasts a reset of the device. It is
// shared, so that a fork cannot move it from under the device.
abi::HostBlock mapped_block(size_t size) {
  constexpr unsigned portable_and_mapped = 3;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return {};
  const BesideCaptures beside;
  abi::HostBlock block{nullptr, static_cast<char*>(data)};
  if (api()->register_host(data, size, portable_and_mapped) != success) {
    munmap(data, size);
    return {};
  }
  return api()->device_pointer(&block.handle, data, 0) == success ? block : abi::HostBlock{};
}

void collect(const Ticket& ticket, Readout& readout) {
  const auto& result = *static_cast<const scan::Result*>(ticket.result.get());
  if (result.stamp != ticket.stamp) {
    if (!ticket.is_conditional) readout.contents.emplace().statistics.emplace();
    return;
  }
  const scan::Measurement measurement = scan::measurement_of(result, ticket.dtype, ticket.count);
  readout.contents.emplace().statistics = measurement.statistics;
  readout.firsts = measurement.firsts;
  if (ticket.depth.hash) readout.contents->hash = probe::device_hash_text(measurement.hash);
}

class CudaDriver : public PortableDriver {
 public:
  CudaDriver(abi::Stream stream, int device, Handle context, Handle handle, abi::HostBlock mark)
      : PortableDriver(stream), device_(device), context_(context), handle_(handle), mark_(mark) {}

  bool is_capturing() const override {
    constexpr Status would_join_capture = 906;
    const InContext in_context(context_);
    int state = 0;
    return api()->capture_status(handle_, &state) == would_join_capture || state != 0;
  }

  bool leave_mark(uint32_t mark) override {
    const InContext in_context(context_);
    return api()->write_value(handle_, mark_.handle, mark, 0) == success;
  }

  uint32_t last_mark() const override { return *reinterpret_cast<const volatile uint32_t*>(mark_.data); }

  bool scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) override {
    const InContext in_context(context_);
    subjects_.clear();
    for (const Scan& scan : scans) {
      const abi::Tensor& tensor = *scan.tensor;
      subjects_.push_back({tensor.data,
                           dtype_of(tensor.dtype),
                           {tensor.sizes, tensor.rank},
                           {tensor.strides, tensor.rank},
                           tensor.is_packed,
                           tensor.is_dense,
                           scan.is_conditional});
    }
    if (prepare() && plan_.make(subjects_) && launch_plan(scans, depth, mark)) return true;
    for (const Scan& scan : scans) scan.readout->ticket.reset();
    return !poll() && scan_in_full(scans, depth, mark);
  }

  std::optional<Failure> synchronize() const override {
    const InContext in_context(context_);
    const BesideCaptures beside;
    return failure_of(api()->synchronize_stream(handle_));
  }

  bool can_poll() const override { return true; }

  // Any stream tells of a fault, and this one cannot have been destroyed.
  std::optional<Failure> poll() const override {
    auto* const stream_of_this_thread = reinterpret_cast<Handle>(2);  // NOLINT(performance-no-int-to-ptr)
    Polling& polling = probe::PerProcess<Polling>::get();
    Status status = success;
    ++polling.under_way;
    if (!polling.has_stopped) {
      const InContext in_context(context_);
      const BesideCaptures beside;
      status = api()->query_stream(stream_of_this_thread);
    }
    --polling.under_way;
    return failure_of(status);
  }

 private:
  static std::optional<Failure> failure_of(Status status) {
    return is_sticky(status) ? std::optional(Failure{text_of(status), status, true, "--cuda"}) : std::nullopt;
  }

  bool prepare() {
    if (scratch_ != nullptr) return true;
    const BesideCaptures beside;
    void* scratch = nullptr;
    kernels_ = scan_kernels(device_);
    if (kernels_ != nullptr && api()->allocate(&scratch, sizeof *scratch_) == success &&
        api()->fill(scratch, 0, sizeof *scratch_, handle_) == success)
      scratch_ = static_cast<scan::Scratch*>(scratch);
    return scratch_ != nullptr;
  }

  bool launch_plan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) {
    const uint64_t stamp = ++stamp_;
    bool is_well = true;
    plan_.for_each_launch([&](scan::Launch<scan::max_items>& launch, size_t first, bool is_last) {
      scan::Job& job = launch.job;
      const ResultPool::Room room = results_.take(job.item_count * sizeof(scan::Result), mapped_block);
      is_well = is_well && room.block;
      if (!is_well) return;
      job.scratch = scratch_;
      job.results = reinterpret_cast<scan::Result*>(static_cast<char*>(room.block->handle) + room.offset);
      job.mark_place = is_last ? static_cast<unsigned*>(mark_.handle) : nullptr;
      std::tie(job.stamp, job.mark, job.measures, job.hashes) =
          std::tie(stamp, mark, depth.moments, depth.hash);
      for (size_t item = 0; item < job.item_count; ++item) {
        const Scan& scan = scans[first + item];
        Ticket& ticket = scan.readout->ticket.emplace(ticket_for(
            *scan.tensor, depth, {room.block, room.data() + (item * sizeof(scan::Result))}, collect));
        std::tie(ticket.stamp, ticket.is_conditional) = std::tie(stamp, scan.is_conditional);
      }
      // The parameters of the small kernel are the start of the large one's.
      void* parameters = &launch;
      is_well = api()->launch(job.item_count <= scan::few_items ? kernels_->few : kernels_->many,
                              std::min(scan::busy_blocks(launch), kernels_->max_blocks), 1, 1,
                              scan::block_threads, 1, 1, 0, handle_, &parameters, nullptr) == success;
    });
    return is_well;
  }

  int device_;
  Handle context_;
  Handle handle_;
  abi::HostBlock mark_;
  const ScanKernels* kernels_ = nullptr;
  scan::Scratch* scratch_ = nullptr;
  uint64_t stamp_ = 0;
  std::vector<scan::Subject> subjects_;
  scan::Plan plan_;
  ResultPool results_;
};

}  // namespace

std::unique_ptr<Driver> open_driver(abi::Stream stream) {
  if (stream.device.type != cuda_device_type || api() == nullptr) return nullptr;
  const probe::OwnWork own_work;
  int device = 0;
  Handle context = nullptr;
  Handle handle = nullptr;
  if (api()->get_device(&device, stream.device.index) != success ||
      api()->retain_primary_context(&context, device) != success ||
      api()->torch_stream(stream.device.index, &handle) != 0)
    return nullptr;
  const InContext in_context(context);
  const abi::HostBlock mark = mapped_block(page_size);
  if (mark.data == nullptr) return nullptr;
  probe::PerProcess<Polling>::get();
  return std::make_unique<CudaDriver>(stream, device, context, handle, mark);
}

}  // namespace kautopsy::pytorch::cuda
