#include "torch/triton/simulated_memory.h"

#include "base/sizes.h"
#include "probe/checks.h"
#include "probe/probe.h"
#include "torch/calls.h"
#include "torch/readouts.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// Garbage would make findings differ between runs. Larger storages are fresh pages, which hold zeros.
constexpr uint64_t max_cleared_size = 64 * mebibyte;

struct SimulatedStorage {
  uint64_t size = 0;
  uint64_t number = 0;
  bool is_on_device = true;  // else it is pinned, and the host can write to it unseen
  std::shared_ptr<simulator::Definedness> definedness;
  const Site* site = nullptr;
  probe::Ref<Allocation> allocation;  // once a finding needs it
  probe::TaskRef last_writer;         // a kernel that has left some of it undefined
  std::string argument;               // of that kernel
};

struct SimulatedStorages {
  std::mutex mutex;
  std::map<const char*, SimulatedStorage> all;
  uint64_t count = 0;

  SimulatedStorage* at(const char* start) {
    const auto found = all.find(start);
    return found != all.end() ? &found->second : nullptr;
  }
  SimulatedStorage* of(const abi::Tensor& tensor) {
    return tensor.sight == abi::Sight::plain ? at(start_of_storage(tensor)) : nullptr;
  }
};

SimulatedStorages& simulated_storages() { return probe::PerProcess<SimulatedStorages>::get(); }

thread_local bool is_copying_to_host;

// Gives the offset in its storage and the size, in bytes, of each stretch of its elements.
void for_each_span(const abi::Tensor& tensor, const std::function<void(uint64_t, uint64_t)>& visit) {
  const uint64_t width = size_of(dtype_of(tensor.dtype));
  simulator::for_each_stretch(
      {tensor.sizes, tensor.sizes + tensor.rank}, {tensor.strides, tensor.strides + tensor.rank},
      [&](int64_t first, int64_t count) {
        const uint64_t begin = std::min((tensor.offset + first) * width, tensor.storage_size);
        visit(begin, std::min(count * width, tensor.storage_size - begin));
      });
}

void settle(SimulatedStorage& storage) {
  if (!storage.definedness || !storage.definedness->is_complete()) return;
  storage.definedness = nullptr;
  storage.last_writer = nullptr;
}

bool is_among(const Facts& facts, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, plain_name(facts.name)) > 0;
}

bool is_plain_copy(const Facts& facts) {
  return is_among(facts, {"copy", "clone", "contiguous", "to", "to_copy"});
}

// It adds to what is there, so an undefined element stays so.
bool accumulates(const Facts& facts) {
  return facts.flow == Flow::computes &&
         (facts.is_pointwise || is_among(facts, {"index_add", "scatter_add"}));
}

// The tensor whose elements a copy gives the target as they lie; else null.
const abi::Tensor* source_of_copy(const abi::Call& call, const abi::Tensor& target) {
  if (!is_plain_copy(*call.facts) || call.tensor_count < 2) return nullptr;
  const abi::Tensor& source = call.tensors[call.facts->writes_arguments ? 1 : 0];
  const bool is_alike = source.is_dense && source.rank == target.rank &&
                        std::equal(source.sizes, source.sizes + source.rank, target.sizes) &&
                        std::equal(source.strides, source.strides + source.rank, target.strides);
  return is_alike && !source.is_result ? &source : nullptr;
}

void copy_definedness(const abi::Tensor& from, const SimulatedStorage& source, const abi::Tensor& to,
                      SimulatedStorage& target) {
  if (!target.definedness) target.definedness = std::make_shared<simulator::Definedness>(target.size, true);
  const uint64_t from_width = size_of(dtype_of(from.dtype));
  const uint64_t to_width = size_of(dtype_of(to.dtype));
  if (from_width == to_width) {
    target.definedness->copy_from(*source.definedness, span_of(from).begin, span_of(to).begin,
                                  span_of(from).size());
  } else {
    for (uint64_t index = 0; index < from.count; ++index) {
      const bool is_undefined =
          source.definedness->first_undefined((from.offset + index) * from_width, from_width).has_value();
      const uint64_t place = (to.offset + index) * to_width;
      is_undefined ? target.definedness->undefine(place, to_width)
                   : target.definedness->define(place, to_width);
    }
  }
  // An element's number in a finding must mean the same in both.
  const bool is_whole = span_of(from).size() == source.size && span_of(to).size() == target.size;
  target.last_writer = is_whole ? source.last_writer : nullptr;
  target.argument = source.argument;
}

void note_write(const abi::Call& call, const abi::Tensor& tensor, SimulatedStorage& storage) {
  if (call.facts->role_of(tensor) == Role::inout && accumulates(*call.facts)) return;
  const abi::Tensor* copied = source_of_copy(call, tensor);
  const SimulatedStorage* source = copied != nullptr ? simulated_storages().of(*copied) : nullptr;
  if (source != nullptr && source->definedness) {
    copy_definedness(*copied, *source, tensor, storage);
  } else if (storage.definedness && tensor.is_dense && span_of(tensor).size() == storage.size) {
    storage.definedness = nullptr;
    storage.last_writer = nullptr;
  } else if (storage.definedness) {
    // One that writes only some elements, such as scatter_, is taken to write them all.
    for_each_span(tensor, [&](uint64_t begin, uint64_t size) { storage.definedness->define(begin, size); });
  }
  settle(storage);
}

std::optional<probe::Offence> offence_of_reading(const abi::Call& call, const abi::Tensor& tensor) {
  const std::lock_guard lock(simulated_storages().mutex);
  const SimulatedStorage* storage = simulated_storages().of(tensor);
  if (storage == nullptr || !storage->definedness || !storage->last_writer) return std::nullopt;
  std::optional<uint64_t> first;
  for_each_span(tensor, [&](uint64_t begin, uint64_t size) {
    if (!first) first = storage->definedness->first_undefined(begin, size);
  });
  if (!first) return std::nullopt;
  const DType dtype = dtype_of(tensor.dtype);
  const BadAccess access{.operation = is_copying_to_host ? "a copy to the host" : call.facts->name,
                         .reads = true,
                         .size = size_of(dtype),
                         .offset = *first,
                         .is_blockwise = true};
  return probe::Offence{.cause = Cause::undefined_readback,
                        .facts = {.access = access,
                                  .object = {storage->argument, "global", std::string(name_of(dtype)),
                                             size_of(dtype), 0, static_cast<int64_t>(storage->size)},
                                  .circumstance = Circumstance::readback},
                        .launch = storage->last_writer,
                        .api = "triton",
                        .since = call.site != nullptr ? call.site->stack : nullptr};
}

bool uses_all_elements(const abi::Call& call) {
  const Facts& facts = *call.facts;
  if (is_copying_to_host || facts.disposal == Disposal::exports || facts.waits_for_device) return true;
  const auto is_computed = [&](const abi::Tensor& tensor) {
    return is_written(facts.role_of(tensor)) && !is_view(call, tensor);
  };
  if (std::none_of(call.tensors, call.tensors + call.tensor_count, is_computed))
    return is_among(facts, {"equal", "allclose"});
  // One that indexes or selects may leave the undefined elements out.
  return ((facts.flow == Flow::computes || facts.flow == Flow::negates) && !facts.may_fault) ||
         is_among(facts, {"max", "min", "amax", "amin", "aminmax", "maximum", "minimum", "sort", "topk",
                          "cat", "stack"});
}

void judge_reads(const abi::Call& call) {
  const Facts& facts = *call.facts;
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    const Role role = facts.role_of(tensor);
    auto offence =
        role == Role::input || role == Role::inout ? offence_of_reading(call, tensor) : std::nullopt;
    if (!offence || !uses_all_elements(call)) continue;
    offence->allocation = allocation_at(start_of_storage(tensor));
    probe::report_offence(*offence);
  }
}

void note_writes(const abi::Call& call) {
  const Facts& facts = *call.facts;
  if (facts.flow == Flow::reshapes || facts.flow == Flow::adopts) return;
  const std::lock_guard lock(simulated_storages().mutex);
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    SimulatedStorage* storage = simulated_storages().of(tensor);
    // NumPy can write to what it is shown.
    if (storage != nullptr && facts.disposal == Disposal::exports) storage->definedness = nullptr;
    if (storage == nullptr || !is_written(facts.role_of(tensor)) || is_view(call, tensor)) continue;
    if (tensor.is_result) storage->site = call.site;
    if (facts.flow != Flow::allocates) {
      note_write(call, tensor, *storage);
    } else if (tensor.is_result && storage->is_on_device && probe::is_tool_on(initcheck_tool)) {
      storage->definedness = std::make_shared<simulator::Definedness>(storage->size, false);
      if (storage->size <= max_cleared_size && !probe::process_config().poison)
        std::memset(start_of_storage(tensor), 0, storage->size);
    }
  }
}

}  // namespace

simulator::Storage simulated_storage(const abi::Tensor& tensor) {
  const std::lock_guard lock(simulated_storages().mutex);
  const SimulatedStorage* known = simulated_storages().of(tensor);
  return {start_of_storage(tensor), tensor.storage_size, known != nullptr ? known->definedness : nullptr};
}

bool is_simulated(const abi::Tensor& tensor) {
  const std::lock_guard lock(simulated_storages().mutex);
  return simulated_storages().of(tensor) != nullptr;
}

std::vector<simulator::Storage> all_simulated_storages() {
  const std::lock_guard lock(simulated_storages().mutex);
  std::vector<simulator::Storage> all;
  for (const auto& [start, known] : simulated_storages().all)
    all.push_back({const_cast<char*>(start), known.size, known.definedness});
  return all;
}

probe::Ref<Allocation> allocation_at(const char* storage) {
  const std::lock_guard lock(simulated_storages().mutex);
  SimulatedStorage* known = simulated_storages().at(storage);
  if (known == nullptr || known->site == nullptr) return nullptr;
  if (!known->allocation) {
    auto made = std::make_shared<probe::Defined<Allocation>>(
        Allocation{.id = probe::next_id(), .number = known->number, .size = known->size});
    made->stack = made->refer_to(known->site->stack);
    known->allocation = std::move(made);
  }
  return known->allocation;
}

void note_kernel_write(const simulator::Storage& storage, const std::string& argument,
                       const std::function<probe::TaskRef()>& writer) {
  const bool is_complete = !storage.definedness || storage.definedness->is_complete();
  const probe::TaskRef launch = is_complete ? nullptr : writer();
  const std::lock_guard lock(simulated_storages().mutex);
  SimulatedStorage* known = simulated_storages().at(storage.data);
  if (known == nullptr) return;
  known->definedness = is_complete ? nullptr : storage.definedness;
  known->last_writer = launch;
  known->argument = argument;
}

void follow_operator(const abi::Call& call, ToolSet tools) {
  if (call.facts->kernel) return;
  if ((tools & initcheck_tool) != 0 && call.facts->is_torchs_own) judge_reads(call);
  note_writes(call);
}

}  // namespace kautopsy::pytorch

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

// A size of 0 ends it.
void kautopsy_torch_note_storage(const char* start, uint64_t size, bool is_on_device) {
  probe::guarded([&] {
    SimulatedStorages& storages = simulated_storages();
    const std::lock_guard lock(storages.mutex);
    storages.all.erase(start);
    if (size != 0) storages.all[start] = {size, storages.count++, is_on_device};
  });
}

void kautopsy_torch_copy_to_host(bool is_copying) { is_copying_to_host = is_copying; }
}
