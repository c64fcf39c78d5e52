#include "torch/audit/audited_call.h"

#include <fmt/core.h>

#include <cstring>

#include "probe/probe.h"
#include "torch/readouts.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

namespace audit = probe::audit;
using audit::Obstacle;
using audit::Portion;
using audit::Values;

std::atomic<uint64_t (*)()> state_of_generators;

struct BackwardTicket {
  probe::TaskRef launch;
  const Facts* facts;
  std::vector<std::pair<uint16_t, DType>> inputs;
};

std::string first_line_of(const char* problem) { return {problem, std::strcspn(problem, "\n")}; }

void require(const char* problem) {
  if (problem != nullptr) throw Obstacle(first_line_of(problem));
}

uint64_t size_of(Portion portion) { return portion == Portion::excerpt ? audit::excerpt_size : 0; }

Values numbers_of(const abi::Tensor& tensor, Portion portion) {
  Values values;
  if (tensor.sight == abi::Sight::empty) return values;
  if (tensor.impl == nullptr || !is_readable(tensor)) throw Obstacle("it has a tensor that cannot be read");
  const auto keep = [](void* user, const double* numbers, size_t count) {
    static_cast<Values*>(user)->assign(numbers, numbers + count);
  };
  require(services().read_numbers(tensor.impl, size_of(portion), keep, &values));
  return values;
}

std::optional<int64_t> whole_argument(const abi::Call& call, std::string_view name) {
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    if (scalar.slot < call.facts->parameters.size() && call.facts->parameters[scalar.slot].name == name)
      return scalar.integer;
  }
  return std::nullopt;
}

void note_health(const abi::Call& call) {
  const auto number_in = [&](size_t index) {
    const Values values = numbers_of(call.tensors[index], Portion::excerpt);
    return values.empty() ? 0 : values.front();
  };
  if (call.facts->is_collective && exchange_family(call.facts->name).find("reduce") != std::string_view::npos)
    audit::count_reduction();
  // The backward pass begins by taking the loss's shape.
  if (call.site != nullptr && call.site->begins_backward && call.facts->name == "aten::ones_like" &&
      call.tensor_count == 1 && call.tensors[0].count == 1)
    audit::add_loss(number_in(0));
  if (call.facts->updates_loss_scale && call.tensor_count == 3)
    audit::record_loss_scale(number_in(0), number_in(2) != 0);
}

// Others would be read past their ends, or have nothing to read.
bool has_only_numbers(const abi::Call& call) {
  return std::all_of(call.tensors, call.tensors + call.tensor_count, [](const abi::Tensor& tensor) {
    return tensor.sight != abi::Sight::meta && (tensor.sight != abi::Sight::empty || tensor.count == 0) &&
           (tensor.sight != abi::Sight::plain || dtype_of(tensor.dtype) == DType::unknown ||
            is_readable(tensor));
  });
}

}  // namespace

void watch_generators(uint64_t (*state)()) { state_of_generators = state; }

void judge_slopes(void* ticket, uint16_t slot, const abi::Slope* slopes, size_t count, const char* problem) {
  const auto& [launch, facts, inputs] = *static_cast<const BackwardTicket*>(ticket);
  if (problem != nullptr) {
    probe::unchecked(facts->name,
                     "its backward pass was not compared with its forward pass: " + first_line_of(problem));
    return;
  }
  std::vector<audit::Slope> given;
  for (const abi::Slope& slope : std::span(slopes, count))
    given.push_back({std::to_array(slope.by_backward), std::to_array(slope.by_forward), slope.noise});
  const auto input = std::ranges::find(inputs, slot, &std::pair<uint16_t, DType>::first);
  audit::judge_slopes(launch, facts->parameters.at(slot).name,
                      input != inputs.end() ? input->second : DType::unknown, given);
}

void AuditedCall::begin(const abi::Call& call, const Task& task, const Context& context, bool is_selected) {
  interest_ = 0;
  call_ = &call;
  task_ = &task;
  audit::enter_step(task.step.value_or(0));
  try {
    if (probe::is_watching()) note_health(call);
  } catch (const Obstacle& obstacle) {
    probe::unchecked("", fmt::format("a loss or its scale was not recorded, since {}", obstacle.what()));
  }
  if (!is_selected || call.facts->is_collective || call.facts->is_view || !has_only_numbers(call)) return;
  describe(task, context);
  describe_tensors();
  interest_ = audit::before_call(*this);
}

void AuditedCall::describe(const Task& task, const Context& context) {
  const Facts& known = *call_->facts;
  const Site* site = context.maker.site != nullptr ? context.maker.site : call_->site;
  const auto hash_of = [](const void* address) {
    return reinterpret_cast<uint64_t>(address) * 0x9e3779b97f4a7c15;
  };
  const uint64_t path = call_->site != nullptr ? call_->site->checkpointed_path : 0;
  const bool is_unsorted =
      known.error_growth == ErrorGrowth::decides && whole_argument(*call_, "sorted") == 0;
  facts = {.op = known.name,
           .place = site != nullptr ? std::string_view(site->place) : "",
           .site = hash_of(&known) ^ (hash_of(call_->site) >> 7),
           .path = path != 0 ? path ^ hash_of(&known) : 0,
           .step = task.step.value_or(0),
           .phase = context.phase,
           .flow = known.flow,
           .error_growth = known.error_growth,
           .is_built_in = known.is_torchs_own,
           .is_elementwise = known.audit.is_elementwise,
           .is_cast = known.audit.is_cast,
           .is_range = known.audit.is_range,
           .is_addition = known.audit.is_addition,
           .is_division = known.audit.is_division,
           .has_coordinates = known.audit.has_coordinates,
           .uniqueness = is_unsorted ? audit::Uniqueness::none : known.audit.uniqueness};
}

void AuditedCall::describe_tensors() {
  tensors.clear();
  for (const abi::Tensor& tensor : std::span(call_->tensors, call_->tensor_count)) {
    tensors.push_back({.role = call_->facts->role_of(tensor),
                       .dtype = dtype_of(tensor.dtype),
                       .shape = {tensor.sizes, tensor.rank},
                       .count = tensor.count,
                       .address = tensor.data,
                       .device = (tensor.device.type * 256) + tensor.device.index,
                       .is_packed = tensor.is_packed,
                       .is_on_host = tensor.device.type == 0,
                       .is_result = tensor.is_result,
                       .is_in_first_argument = !tensor.is_result && tensor.slot == 0,
                       .item = tensor.item});
  }
}

void AuditedCall::end(const abi::Call& call, const Task& task, const KnownCall& known,
                      const SavedCall* snapshot) {
  if (interest_ == 0 && !has_kept_) return;
  const auto forget = [](AuditedCall* self) {
    if (std::exchange(self->has_kept_, false)) services().forget_arguments();
  };
  const std::unique_ptr<AuditedCall, decltype(forget)> kept(this, forget);
  if (call.has_thrown) return;
  call_ = &call;
  task_ = &task;
  known_ = &known;
  snapshot_ = snapshot;
  describe_tensors();
  const bool may_be_on_its_way = whole_argument(call, "non_blocking") == 1 &&
                                 !std::ranges::all_of(tensors, &audit::CallTensor::is_on_host);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const abi::Tensor& tensor = call.tensors[index];
    tensors[index].is_made = is_written(tensors[index].role) && !is_view(call, tensor) &&
                             tensor.sight == abi::Sight::plain && is_readable(tensor) &&
                             !(may_be_on_its_way && tensors[index].is_on_host);
  }
  audit::after_call(*this, std::exchange(interest_, 0));
}

std::string AuditedCall::name_of(size_t tensor) const {
  return call_->facts->name_of(call_->tensors[tensor]);
}

std::string AuditedCall::label_of(size_t tensor) const {
  std::pair<const void*, std::string> search(tensors[tensor].address, "");
  services().visit_parameters(
      [](void* user, const char* name, const void* data, bool is_gradient) {
        auto& [address, label] = *static_cast<decltype(search)*>(user);
        if (data == address && !is_gradient && label.empty()) label = name;
      },
      &search);
  return search.second;
}

probe::MemoryRef AuditedCall::memory_of(size_t tensor) const {
  return refer_to_storage(call_->tensors[tensor]);
}

bool AuditedCall::is_alive(const probe::MemoryRef& memory) const {
  return memory.holder && services().storage_is_alive(memory.holder.get());
}

void AuditedCall::keep_arguments(Portion portion) {
  if (call_->facts->audit.has_private_state)
    throw Obstacle("its arguments are laid out for one backend and type");
  has_kept_ = true;
  const auto state = state_of_generators.load();
  generators_ = !facts.is_built_in && state != nullptr ? std::optional(state()) : std::nullopt;
  require(services().keep_arguments(size_of(portion)));
}

std::vector<Values> AuditedCall::run(const abi::Repetition& how,
                                     const std::function<bool(size_t)>& is_wanted) const {
  std::vector<Values> all(tensors.size());
  auto read = [&](std::span<const abi::Tensor> repeated) {
    for (const abi::Tensor& found : repeated) {
      const abi::Tensor* own =
          std::find_if(call_->tensors, call_->tensors + tensors.size(), [&](const abi::Tensor& one) {
            return one.slot == found.slot && one.item == found.item && one.is_result == found.is_result;
          });
      const auto index = static_cast<size_t>(own - call_->tensors);
      if (index == tensors.size() || !is_wanted(index)) continue;
      const DType dtype = dtype_of(found.dtype);
      if (how.runs && how.is_wide && !facts.is_built_in && is_floating(dtype) &&
          part_of(dtype) != DType::float64)
        throw Obstacle("it has no form in float64");
      all[index] = numbers_of(found, Portion::whole);
    }
  };
  const auto visit = [](void* user, const abi::Tensor* repeated, size_t count) -> const char* {
    static thread_local std::string problem;
    try {
      (*static_cast<decltype(read)*>(user))({repeated, count});
      return nullptr;
    } catch (const std::exception& error) {
      return problem.assign(error.what()).c_str();
    }
  };
  require(services().repeat(&how, visit, &read));
  return all;
}

Values AuditedCall::before(size_t tensor, Portion portion) const {
  return run({.is_excerpt = portion == Portion::excerpt},
             [&](size_t index) { return index == tensor; })[tensor];
}

Values AuditedCall::after(size_t tensor, Portion portion) const {
  return numbers_of(call_->tensors[tensor], portion);
}

std::vector<Values> AuditedCall::repeat(const audit::Repetition& how) const {
  const bool is_on_host = std::ranges::all_of(tensors, &audit::CallTensor::is_on_host);
  return run({how.portion == Portion::excerpt, true, how.is_wide, !facts.is_built_in && !is_on_host, how.seed,
              how.nudge, how.least_size},
             [&](size_t index) { return tensors[index].is_made; });
}

void AuditedCall::watch_backward(bool has_wide_form) const {
  if (!call_->has_grad) return;
  auto ticket = std::make_unique<BackwardTicket>(launch(), call_->facts);
  for (const abi::Tensor& tensor : std::span(call_->tensors, call_->tensor_count))
    ticket->inputs.emplace_back(tensor.slot, dtype_of(tensor.dtype));
  const auto release = [](void* held) { delete static_cast<BackwardTicket*>(held); };
  if (const char* problem = services().watch_backward(has_wide_form, ticket.release(), release)) {
    probe::unchecked(call_->facts->name,
                     "its backward pass was not compared with its forward pass: " + first_line_of(problem));
  }
}

audit::Conduct AuditedCall::conduct() const {
  const abi::Conduct seen = services().conduct();
  const bool has_drawn = generators_ && *generators_ != state_of_generators.load()();
  return {seen.is_random || has_drawn, seen.communicates, seen.coarsest_unit};
}

probe::TaskRef AuditedCall::launch() const { return lasting_copy(*task_, *known_, Progress::complete); }

void AuditedCall::capture(Evidence& evidence) const {
  write_capture(*launch(), save_call(*call_, Moment::after, snapshot_).get(), CaptureReason::requested,
                evidence);
}

}  // namespace kautopsy::pytorch
