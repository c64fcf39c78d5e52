#include "importers/nonfinite_tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "importers/formats/words.h"
#include "model/imported.h"

namespace kautopsy::importers {
namespace {

constexpr size_t max_findings = 200;  // of errors, and as many again of the rest
constexpr size_t max_sightings = 64;
constexpr size_t max_listed_consequences = 8;
constexpr size_t max_sent = 100'000;
constexpr size_t max_doubts = 10;

uint64_t count_in(const Tensor& tensor, Special value) {
  return count_of(value, contents_of(tensor).statistics);
}

uint64_t elements_of(const Tensor& tensor) {
  return contents_of(tensor).statistics.value_or(Statistics{}).count;
}

bool is_within(const std::optional<std::string>& inner, const std::optional<std::string>& outer) {
  return inner && outer && (outer->empty() || *inner == *outer || inner->starts_with(*outer + "."));
}

bool is_argument(const Tensor& tensor, std::string_view name) {
  const std::string_view own = std::string_view(tensor.name).substr(tensor.name.find('.') + 1);
  return own.starts_with(name) && (own.size() == name.size() || own[name.size()] == '.');
}

bool is_receiving_buffer(const Launch& launch, const Tensor& tensor) {
  const std::string_view family = exchange_family(launch.type);
  if (family == "transfer") return plain_word(launch.type).find("send") == std::string::npos;
  if (family == "gather") return is_argument(tensor, "1") || is_argument(tensor, "gather_list");
  if (family == "scatter") return is_argument(tensor, "0") || is_argument(tensor, "tensor");
  if (!is_among(family, {"allgather", "reducescatter", "alltoall"})) return false;
  // PyTorch's take the result first. MindSpore's and Ascend's return it.
  const auto is_first = [](const Tensor& one) {
    return std::ranges::any_of(
        std::array{"0", "output", "output_tensor", "output_tensor_list", "tensor_list"},
        [&](std::string_view name) { return is_argument(one, name); });
  };
  return is_first(tensor) && std::ranges::any_of(launch.tensors, [&](const Tensor& other) {
           return other.role == Role::input && !is_first(other);
         });
}

// Whether the launch reads an input's old contents.
bool reads(const Launch& launch, const Tensor& tensor) {
  if (launch.is_module || launch.phase == Phase::backward) return true;
  if (launch.peers) return !is_receiving_buffer(launch, tensor);
  if (!is_argument(tensor, "0")) return !is_argument(tensor, "out");
  const OperatorTraits traits = traits_of(launch.type);
  return !traits.overwrites_first && !traits.takes_only_shape;
}

OperatorTraits traits_of_entry(const Launch& launch) {
  if (!launch.peers) return launch.is_module ? OperatorTraits{} : traits_of(launch.type);
  const bool reduces = exchange_family(launch.type).find("reduce") != std::string::npos;
  return {.flow = reduces ? Flow::computes : Flow::moves, .is_elementwise = reduces};
}

uint64_t nonfinite_in(const Tensor& tensor) {
  return contents_of(tensor).statistics.value_or(Statistics{}).nonfinite();
}

}  // namespace

// A value that an entry could have read.
struct HeldValue {
  Special value;
  DumpOrigin origin;
  std::optional<size_t> tensor;
};

// One launch while it is judged.
struct NonfiniteTracker::Entry {
  const Launch& launch;
  std::optional<Exchange> exchange;
  // The first tensor that holds each value.
  BySpecial<std::optional<size_t>> input;
  BySpecial<std::optional<size_t>> output;
  bool has_unseen_input = false;
  bool has_any = false;

  OperatorTraits traits;
  store::DefinitionRef task;
  BySpecial<DumpOrigin> of_input;
  BySpecial<DumpOrigin> of_output;
  BySpecial<bool> is_first_seen;  // in an input, and nothing in the dump has made it
  std::vector<HeldValue> held;
  std::vector<Ancestor> ancestors;
  DumpFinding* error = nullptr;  // its own
  bool is_listed = false;        // under an earlier one
};

void NonfiniteTracker::add(const Launch& launch) {
  Entry present{launch, enter(launch)};
  find_values(present);
  if (!present.has_any && launch.overflows.empty()) return;
  present.traits = traits_of_entry(launch);
  auto task = std::make_shared<store::Defined<Task>>(launch.task);
  task->needs = launch.needs;
  present.task = std::move(task);
  if (!launch.is_module || !was_made_inside(present)) judge(present);
  for (const Tensor& tensor : launch.tensors) {
    for (const Special value : specials) {
      if (tensor.role == Role::output && present.output[value] && count_in(tensor, value) > 0)
        remember(present, value, tensor, present.of_output[value]);
    }
  }
}

std::optional<Exchange> NonfiniteTracker::enter(const Launch& launch) {
  if (const uint64_t step = launch.task.step.value_or(0); step != step_) {
    step_ = step;
    exchanges_in_step_ = 0;
    is_spreading_ = false;
  }
  if (!launch.peers) return std::nullopt;
  ++exchanges_in_step_;
  const Peers& peers = *launch.peers;
  Channel channel{step_, exchange_family(launch.type), peers.group};
  if (channel.family == "transfer") {
    const uint32_t own = rank_.value_or(0);
    channel.group = peers.source || peers.destination
                        ? fmt::format("{}>{}", peers.source.value_or(own), peers.destination.value_or(own))
                        : "";
  }
  return Exchange{channel, calls_[channel]++};
}

void NonfiniteTracker::find_values(Entry& present) {
  const Launch& launch = present.launch;
  const bool only_receives = present.exchange && present.exchange->channel.family == "broadcast" &&
                             launch.peers && launch.peers->source && rank_ && launch.peers->source != rank_;
  for (size_t index = 0; index < launch.tensors.size(); ++index) {
    const Tensor& tensor = launch.tensors[index];
    const std::optional<Statistics>& statistics = contents_of(tensor).statistics;
    if (statistics ? statistics->nonfinite() == 0 : !is_floating(tensor.dtype)) continue;
    const bool is_output = tensor.role == Role::output;
    if (!is_output && (only_receives || !reads(launch, tensor))) continue;
    if (!statistics || launch.hints[index].may_have_padding) {
      present.has_unseen_input = present.has_unseen_input || !is_output;
      if (!statistics && unseen_tensors_++ == 0) first_unseen_ = launch.task.name + "." + tensor.name;
      if (statistics && doubts_.size() < max_doubts)
        doubts_.push_back(
            {launch.task.name, tensor.name + " has values that are not finite, perhaps as padding"});
      continue;
    }
    present.has_any = true;
    for (const Special value : specials) {
      std::optional<size_t>& first = (is_output ? present.output : present.input)[value];
      if (!first && count_in(tensor, value) > 0) first = index;
    }
  }
}

// A module's entry comes after those of its operators, which have been judged.
bool NonfiniteTracker::was_made_inside(Entry& present) {
  const Launch& launch = present.launch;
  for (const Special value : specials) {
    const std::optional<size_t> output = present.output[value];
    if (!output) continue;
    const Sighting* seen = last_sighting(value, launch.tensors[*output]);
    if (seen == nullptr) return false;
    // Without construct.json, operators have no module. An earlier call of the module is not inside it.
    const bool is_inside = seen->module ? is_within(seen->module, launch.module) &&
                                              !(seen->is_module && seen->module == launch.module)
                                        : seen->launch + 1 == launch.task.launch;
    if (!is_inside) return false;
    present.of_output[value] = seen->origin;
  }
  return std::ranges::any_of(present.output.items, [](const auto& one) { return one.has_value(); });
}

void NonfiniteTracker::explain_inputs(Entry& present) {
  for (const Special value : specials) {
    const std::optional<size_t> input = present.input[value];
    if (!input) continue;
    const Tensor& tensor = present.launch.tensors[*input];
    const Sighting* seen = last_sighting(value, tensor);
    DumpOrigin& origin = present.of_input[value];
    if (seen != nullptr && (seen->origin.error != nullptr || !is_spreading_ || value == Special::neginf)) {
      origin = seen->origin;
    } else if (last_error_ != nullptr && value != Special::neginf) {
      origin = {.error = last_error_};
    } else {
      origin = {Source::uninspected, present.task};
      remember(present, value, tensor, origin);
      present.is_first_seen[value] = true;
    }
  }
  for (const Special value : specials) {
    const std::optional<size_t> input = present.input[value];
    if (!input || !present.of_input[value].task) continue;
    present.ancestors.push_back(
        {.tensor = present.launch.tensors[*input].name,
         .value = value,
         .source = present.of_input[value].source,
         .task = present.of_input[value].task->key(),
         .first_index = present.launch.hints[*input].first.at(static_cast<size_t>(value))});
  }
}

void NonfiniteTracker::list_inputs(Entry& present) {
  const Launch& launch = present.launch;
  const std::optional<size_t> nan = present.input[Special::nan];
  // Statistics that only say "some NaN" may hide infinities.
  const bool hides_infinities = nan && !has_exact_counts(contents_of(launch.tensors[*nan]));
  for (const Special value : specials) {
    const Special seen = !present.input[value] && hides_infinities ? Special::nan : value;
    if (present.input[seen]) present.held.push_back({value, present.of_input[seen], present.input[seen]});
    if (present.input[value] && present.exchange && sent_.size() < max_sent)
      sent_.try_emplace(*present.exchange, present.of_input[value]);
  }
  for (const Special value : specials) {
    if (launch.has_argument[value]) present.held.push_back({value, {Source::scalar, present.task}});
  }
  const auto spreading =
      std::ranges::find_if(present.held, [](const HeldValue& one) { return one.origin.error != nullptr; });
  if (spreading != present.held.end()) {
    last_error_ = spreading->origin.error;
    is_spreading_ = true;
    return;
  }
  if (!is_spreading_ || (!present.output[Special::nan] && !present.output[Special::posinf])) return;
  // A backward operator reads what was saved, and a module what it keeps.
  const bool reads_unseen =
      launch.phase == Phase::backward || launch.lacks_inputs || present.has_unseen_input ||
      present.exchange ||
      (launch.is_module && (!last_error_->module || is_within(last_error_->module, launch.module)));
  if (reads_unseen) present.held.push_back({Special::nan, {.error = last_error_}});
}

void NonfiniteTracker::judge(Entry& present) {
  const Launch& launch = present.launch;
  if (present.traits.flow != Flow::allocates) {
    explain_inputs(present);
    list_inputs(present);
  }
  const nonfinite::Circumstances circumstances{
      .flow = present.traits.flow,
      .is_exchange = launch.peers.has_value(),
      .lacks_inputs = launch.lacks_inputs || present.has_unseen_input,
      .has_signalled = !launch.overflows.empty(),
      .is_in_optimizer = launch.phase == Phase::optimizer};
  const bool was_finite = launch.type.ends_with('_') && !circumstances.lacks_inputs &&
                          !launch.tensors.empty() && nonfinite_in(launch.tensors.front()) == 0;
  for (const Special value : specials) {
    const std::optional<size_t> output = present.output[value];
    if (!output) continue;
    const Tensor& result = launch.tensors[*output];
    std::vector<nonfinite::Input> inputs;
    for (const auto& [held, origin, tensor] : present.held) {
      const bool is_in_place = tensor && present.traits.is_elementwise &&
                               elements_of(launch.tensors[*tensor]) == elements_of(result) &&
                               nonfinite_in(launch.tensors[*tensor]) >= nonfinite_in(result);
      inputs.push_back(
          {held, origin.source,
           origin.error != nullptr ? nonfinite::Standing::accused : nonfinite::Standing::innocent,
           !tensor && origin.source == Source::scalar, is_in_place});
    }
    carry_out(present, value, nonfinite::judge({value, inputs, circumstances, std::nullopt, was_finite}));
  }
  if (present.error == nullptr && circumstances.has_signalled) {
    present.error =
        add_finding(present, Cause::nonfinite_error, Special::nan, Source::overflow, launch.tensors.size());
    if (present.error != nullptr) present.of_output.items.fill({.error = present.error});
  }
  if (present.error != nullptr) {
    last_error_ = present.error;
    is_spreading_ = true;
    return;
  }
  for (const Special value : specials) {
    if (!present.is_first_seen[value] || !nonfinite::deserves_note(value, Source::uninspected)) continue;
    DumpFinding* note = add_finding(present, Cause::nonfinite_note, value, Source::uninspected,
                                    present.input[value].value_or(0));
    if (note != nullptr && note->incident.nonfinite) note->incident.nonfinite->was_in_input = true;
  }
}

void NonfiniteTracker::carry_out(Entry& present, Special value, const nonfinite::Verdict& verdict) {
  const Launch& launch = present.launch;
  DumpOrigin& origin = present.of_output[value];
  origin = verdict.parent ? present.held[*verdict.parent].origin : DumpOrigin{verdict.origin, present.task};
  if (!verdict.finding) {
    if (origin.error != nullptr) add_consequence(present, value, *origin.error);
    return;
  }
  const bool accuses = verdict.standing == nonfinite::Standing::accused;
  // The entry's other values are in the same finding.
  if (accuses && present.error != nullptr) {
    origin.error = present.error;
    return;
  }
  DumpFinding* finding =
      add_finding(present, *verdict.finding, value, verdict.source, present.output[value].value_or(0));
  if (!accuses || finding == nullptr) return;
  origin.error = present.error = finding;
  finding->has_unexplained_input =
      verdict.source == Source::spread && present.of_input[value].source == Source::uninspected;
  if (finding->count > 1 || verdict.source != Source::received || !launch.peers) return;
  finding->received_through = present.exchange;
  finding->senders = launch.peers->source ? std::vector{*launch.peers->source} : launch.peers->ranks;
}

void NonfiniteTracker::add_consequence(Entry& present, Special value, DumpFinding& error) {
  if (std::exchange(present.is_listed, true) || error.consequence_count++ >= max_listed_consequences) return;
  const Tensor& tensor = present.launch.tensors[present.output[value].value_or(0)];
  error.needs.push_back(present.task);
  error.consequences.push_back(
      {.task = present.task->key(),
       .tensor = tensor.name,
       .value = value,
       .count = has_exact_counts(contents_of(tensor)) ? count_in(tensor, value) : 0});
}

// Null if there are too many. A repeat gives the first of its kind.
DumpFinding* NonfiniteTracker::add_finding(Entry& present, Cause cause, Special value, Source source,
                                           size_t tensor) {
  const Launch& launch = present.launch;
  const bool is_note = cause == Cause::nonfinite_note;
  // An operator of a graph has no module, but the same name in every step.
  std::string place = launch.level == OperatorLevel::device
                          ? launch.task.name
                          : fmt::format("{} {}", launch.module.value_or(""), launch.task.stack);
  if (is_note) place.clear();
  // Each exchange has its own senders.
  if (source == Source::received && !is_note) place = launch.task.name;
  const std::string key =
      fmt::format("{} {} {} {} {} {}", static_cast<int>(cause), static_cast<int>(value),
                  static_cast<int>(source), static_cast<int>(launch.phase), launch.type, place);
  if (const auto known = repeatable_.find(key); known != repeatable_.end()) {
    ++known->second->count;
    return known->second;
  }
  // What was received may yet become an error.
  const bool is_grave = cause == Cause::nonfinite_error || (source == Source::received && !is_note);
  if (++(is_grave ? grave_findings_ : lesser_findings_) > max_findings) {
    ++unlisted_;
    return nullptr;
  }
  Nonfinite facts{
      .value = value, .source = source, .tensors = launch.tensors, .ancestors = present.ancestors};
  if (tensor < launch.tensors.size()) {
    const Tensor& holder = launch.tensors[tensor];
    facts.tensor = holder.name;
    facts.first_index = launch.hints[tensor].first.at(static_cast<size_t>(value));
    facts.count = has_exact_counts(contents_of(holder)) ? count_in(holder, value) : 0;
  }
  DumpFinding& finding = findings_.emplace_back(
      DumpFinding{.incident = {.cause = cause, .culprit = present.task->key(), .nonfinite = facts},
                  .op = launch.task.name,
                  .needs = {present.task},
                  .module = launch.module,
                  .order = {step_, exchanges_in_step_, launch.task.launch.value_or(0)}});
  if (!is_note) finding.incident.log = fmt::to_string(fmt::join(launch.overflows, "\n"));
  for (const DumpOrigin& origin : present.of_input.items) {
    if (origin.task) finding.needs.push_back(origin.task);
  }
  return repeatable_[key] = &finding;
}

void NonfiniteTracker::add_stray_overflow(std::string text, std::optional<uint64_t> step) {
  if (++grave_findings_ > 2 * max_findings) {
    ++unlisted_;
    return;
  }
  findings_.push_back({.incident = {.cause = Cause::nonfinite_error,
                                    .log = std::move(text),
                                    .nonfinite = Nonfinite{.source = Source::overflow}},
                       .order = {step.value_or(0), UINT64_MAX, 0}});
}

const NonfiniteTracker::Sighting* NonfiniteTracker::last_sighting(Special value, const Tensor& tensor) const {
  const std::deque<Sighting>& sightings = sightings_[value];
  const auto found = std::ranges::find(sightings, elements_of(tensor), &Sighting::elements);
  return found != sightings.end() ? &*found : nullptr;
}

void NonfiniteTracker::remember(const Entry& present, Special value, const Tensor& tensor,
                                const DumpOrigin& origin) {
  std::deque<Sighting>& sightings = sightings_[value];
  const uint64_t elements = elements_of(tensor);
  std::erase_if(sightings, [&](const Sighting& older) { return older.elements == elements; });
  if (sightings.size() == max_sightings) sightings.pop_back();
  const Launch& launch = present.launch;
  sightings.push_front({elements, origin, launch.task.launch.value_or(0), launch.module, launch.is_module});
}

uint64_t NonfiniteTracker::calls_on(const Channel& channel) const {
  const auto found = calls_.find(channel);
  return found != calls_.end() ? found->second : 0;
}

std::vector<Unchecked> NonfiniteTracker::unchecked() const {
  std::vector<Unchecked> entries = doubts_;
  const std::string where = rank_ ? fmt::format(" of rank {}", *rank_) : "";
  if (unseen_tensors_ > 0) {
    entries.push_back({"", fmt::format("the dump{} has neither the statistics nor the contents of {} of its "
                                       "tensors, first {}, so NaN and infinities in those are not found",
                                       where, unseen_tensors_, first_unseen_)});
  }
  if (unlisted_ > 0)
    entries.push_back({"", fmt::format("{} more findings{} are not listed", unlisted_, where)});
  return entries;
}

}  // namespace kautopsy::importers
