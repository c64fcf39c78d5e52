#include "importers/nonfinite_search.h"

#include <fmt/format.h>

#include <algorithm>

#include "importers/habits.h"
#include "model/imported.h"

namespace kautopsy::importers {
namespace {

constexpr std::array specials{Special::nan, Special::posinf, Special::neginf};
constexpr size_t max_leads = 200;  // of errors, and as many again of notes
constexpr size_t max_sightings = 64;
constexpr size_t max_listed_consequences = 8;
constexpr size_t max_sent = 100'000;
constexpr size_t max_doubts = 10;

uint64_t count_of(Special value, const Tensor& tensor) {
  const std::optional<Statistics>& statistics = contents_of(tensor).statistics;
  if (!statistics) return 0;
  if (value == Special::nan) return statistics->nan;
  return value == Special::posinf ? statistics->posinf : statistics->neginf;
}

uint64_t elements_of(const Tensor& tensor) {
  return contents_of(tensor).statistics.value_or(Statistics{}).count;
}

bool is_within(const std::optional<std::string>& inner, const std::optional<std::string>& outer) {
  return inner && outer && (outer->empty() || *inner == *outer || inner->starts_with(*outer + "."));
}

Source source_of_new(const Launch& launch, Habit habit, Special value) {
  const auto has_argument = [&](Special one) { return launch.has_argument.at(static_cast<size_t>(one)); };
  if (has_argument(value) ||
      (value != Special::nan && (has_argument(Special::posinf) || has_argument(Special::neginf))))
    return Source::scalar;
  if (launch.peers) return Source::received;
  if (habit == Habit::fills) return Source::constant;
  if (habit == Habit::uploads) return Source::upload;
  return habit == Habit::reinterprets ? Source::reinterpreted : Source::computed;
}

}  // namespace

template <class T>
struct BySpecial {
  std::array<T, specials.size()> items{};

  T& operator[](Special value) { return items.at(static_cast<size_t>(value)); }
};

// One launch while it is judged.
struct NonfiniteSearch::Case {
  const Launch& launch;
  std::optional<Exchange> exchange;
  // The first tensor that holds each value.
  BySpecial<std::optional<size_t>> input;
  BySpecial<std::optional<size_t>> output;
  bool has_unseen_input = false;
  bool has_any = false;

  Habit habit = Habit::computes;
  store::DefinitionRef task;
  BySpecial<Provenance> of_input;
  BySpecial<Provenance> of_output;
  std::vector<Ancestor> ancestors;

  std::optional<Special> worst_output() {
    const auto* const found =
        std::ranges::find_if(specials, [&](Special one) { return output[one].has_value(); });
    return found != specials.end() ? std::optional(*found) : std::nullopt;
  }
};

void NonfiniteSearch::add(const Launch& launch) {
  Case present{launch, enter(launch)};
  look(present);
  if (!present.has_any && launch.overflows.empty()) return;
  present.habit = habit_of(launch);
  auto task = std::make_shared<store::Defined<Task>>(launch.task);
  task->needs = launch.needs;
  present.task = std::move(task);
  judge(present);
  for (const Tensor& tensor : launch.tensors) {
    for (const Special value : specials) {
      if (tensor.role == Role::output && present.output[value] && count_of(value, tensor) > 0)
        remember(present, value, tensor, present.of_output[value]);
    }
  }
}

std::optional<Exchange> NonfiniteSearch::enter(const Launch& launch) {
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

void NonfiniteSearch::look(Case& present) {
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
      if (!first && count_of(value, tensor) > 0) first = index;
    }
  }
}

void NonfiniteSearch::judge(Case& present) {
  const Launch& launch = present.launch;
  if (present.habit == Habit::allocates && launch.overflows.empty()) {
    present.of_output.items.fill({Source::unwritten, present.task});
    return;
  }
  if (launch.is_module && was_made_inside(present)) return;
  explain_inputs(present);
  Lead* cause = nullptr;
  for (const Special value : specials) {
    if (cause == nullptr) cause = present.of_input[value].error;
    if (present.input[value] && present.exchange && sent_.size() < max_sent)
      sent_.try_emplace(*present.exchange, present.of_input[value]);
  }
  if (cause == nullptr && is_spreading_) {
    // A backward operator reads what was saved, and a module what it keeps.
    const bool reads_unseen =
        launch.phase == Phase::backward || launch.lacks_inputs || present.has_unseen_input ||
        (launch.is_module && (!last_error_->module || is_within(last_error_->module, launch.module)));
    const bool is_made = present.output[Special::nan] || present.output[Special::posinf];
    if ((reads_unseen || present.exchange) && is_made) cause = last_error_;
  }
  if (cause != nullptr && launch.overflows.empty()) {
    follow(present, *cause);
  } else {
    explain_outputs(present);
  }
}

// A module's entry comes after those of its operators, which have been judged.
bool NonfiniteSearch::was_made_inside(Case& present) {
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
    present.of_output[value] = seen->provenance;
  }
  return present.worst_output().has_value();
}

void NonfiniteSearch::explain_inputs(Case& present) {
  for (const Special value : specials) {
    const std::optional<size_t> input = present.input[value];
    if (!input) continue;
    const Tensor& tensor = present.launch.tensors[*input];
    const Sighting* seen = last_sighting(value, tensor);
    Provenance& provenance = present.of_input[value];
    if (seen != nullptr &&
        (seen->provenance.error != nullptr || !is_spreading_ || value == Special::neginf)) {
      provenance = seen->provenance;
    } else if (last_error_ != nullptr && value != Special::neginf) {
      provenance = {.error = last_error_};
    } else {
      provenance = {Source::uninspected, present.task};
      remember(present, value, tensor, provenance);
      Lead* note = add_lead(present, Cause::nonfinite_note, value, Source::uninspected, *input);
      if (note != nullptr && note->incident.nonfinite) note->incident.nonfinite->was_in_input = true;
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

void NonfiniteSearch::explain_outputs(Case& present) {
  const Launch& launch = present.launch;
  present.of_output = present.of_input;
  const std::optional<size_t> nan_input = present.input[Special::nan];
  const std::optional<size_t> nan_output = present.output[Special::nan];
  const bool hides_infinities = nan_input && !has_exact_counts(contents_of(launch.tensors[*nan_input]));
  Lead* error = nullptr;
  for (const Special value : specials) {
    if (!present.output[value] || present.input[value] || error != nullptr) continue;
    if (hides_infinities) {
      present.of_output[value] = present.of_input[Special::nan];
    } else {
      add_made(present, value);
      error = present.of_output[value].error;
    }
  }
  if (error == nullptr && nan_input && nan_output && present.habit == Habit::computes) {
    error = add_lead(present, Cause::nonfinite_error, Special::nan, Source::spread, *nan_output);
    if (error != nullptr)
      error->has_unexplained_input = present.of_input[Special::nan].source == Source::uninspected;
  }
  if (error == nullptr && !launch.overflows.empty())
    error = add_lead(present, Cause::nonfinite_error, Special::nan, Source::overflow, launch.tensors.size());
  if (error == nullptr) return;
  present.of_output.items.fill({.error = error});
  last_error_ = error;
  is_spreading_ = true;
}

void NonfiniteSearch::add_made(Case& present, Special value) {
  const Launch& launch = present.launch;
  Source source = source_of_new(launch, present.habit, value);
  const bool is_error =
      (value != Special::neginf && (source == Source::computed || source == Source::received)) ||
      !launch.overflows.empty();
  if (source == Source::computed && (launch.lacks_inputs || present.has_unseen_input))
    source = Source::uninspected;
  Cause cause = is_error ? Cause::nonfinite_error : Cause::nonfinite_note;
  if (is_error && source == Source::received && launch.overflows.empty()) cause = Cause::nonfinite_warning;
  Lead* lead = add_lead(present, cause, value, source, present.output[value].value_or(0));
  present.of_output[value] = {source, present.task, is_error ? lead : nullptr};
  if (lead == nullptr || lead->count > 1 || cause != Cause::nonfinite_warning || !launch.peers) return;
  lead->received_through = present.exchange;
  lead->senders = launch.peers->source ? std::vector{*launch.peers->source} : launch.peers->ranks;
}

void NonfiniteSearch::follow(Case& present, Lead& error) {
  last_error_ = &error;
  is_spreading_ = true;
  present.of_output.items.fill({.error = &error});
  const std::optional<Special> value = present.worst_output();
  if (!value || error.consequence_count++ >= max_listed_consequences) return;
  const Tensor& tensor = present.launch.tensors[present.output[*value].value_or(0)];
  error.needs.push_back(present.task);
  error.consequences.push_back(
      {.task = present.task->key(),
       .tensor = tensor.name,
       .value = *value,
       .count = has_exact_counts(contents_of(tensor)) ? count_of(*value, tensor) : 0});
}

// Null if there are too many. A repeat gives the first of its kind.
Lead* NonfiniteSearch::add_lead(Case& present, Cause cause, Special value, Source source, size_t tensor) {
  const Launch& launch = present.launch;
  const bool is_note = cause == Cause::nonfinite_note;
  // An operator of a graph has no module, but the same name in every step.
  std::string place = launch.task.described != 0
                          ? launch.task.name
                          : fmt::format("{} {}", launch.module.value_or(""), launch.task.stack);
  if (is_note) place.clear();
  // Each exchange has its own senders.
  if (cause == Cause::nonfinite_warning) place = launch.task.name;
  const std::string key =
      fmt::format("{} {} {} {} {} {}", static_cast<int>(cause), static_cast<int>(value),
                  static_cast<int>(source), static_cast<int>(launch.phase), launch.type, place);
  if (const auto known = repeatable_.find(key); known != repeatable_.end()) {
    ++known->second->count;
    return known->second;
  }
  const auto is_alike = [&](const Lead& lead) {
    return (lead.incident.cause == Cause::nonfinite_note) == is_note;
  };
  if (static_cast<size_t>(std::ranges::count_if(leads_, is_alike)) >= max_leads) {
    ++unlisted_;
    return nullptr;
  }
  Nonfinite facts{
      .value = value, .source = source, .tensors = launch.tensors, .ancestors = present.ancestors};
  if (tensor < launch.tensors.size()) {
    const Tensor& holder = launch.tensors[tensor];
    facts.tensor = holder.name;
    facts.first_index = launch.hints[tensor].first.at(static_cast<size_t>(value));
    facts.count = has_exact_counts(contents_of(holder)) ? count_of(value, holder) : 0;
  }
  Lead& lead = leads_.emplace_back(
      Lead{.incident = {.cause = cause, .culprit = present.task->key(), .nonfinite = facts},
           .op = launch.task.name,
           .needs = {present.task},
           .module = launch.module,
           .order = {step_, exchanges_in_step_, launch.task.launch.value_or(0)}});
  if (!is_note) lead.incident.log = fmt::to_string(fmt::join(launch.overflows, "\n"));
  for (const Provenance& provenance : present.of_input.items) {
    if (provenance.task) lead.needs.push_back(provenance.task);
  }
  return repeatable_[key] = &lead;
}

void NonfiniteSearch::add_stray_overflow(std::string text, std::optional<uint64_t> step) {
  if (leads_.size() >= 2 * max_leads) {
    ++unlisted_;
    return;
  }
  leads_.push_back({.incident = {.cause = Cause::nonfinite_error,
                                 .log = std::move(text),
                                 .nonfinite = Nonfinite{.source = Source::overflow}},
                    .order = {step.value_or(0), UINT64_MAX, 0}});
}

const NonfiniteSearch::Sighting* NonfiniteSearch::last_sighting(Special value, const Tensor& tensor) const {
  const std::deque<Sighting>& sightings = sightings_.at(static_cast<size_t>(value));
  const auto found = std::ranges::find(sightings, elements_of(tensor), &Sighting::elements);
  return found != sightings.end() ? &*found : nullptr;
}

void NonfiniteSearch::remember(const Case& present, Special value, const Tensor& tensor,
                               const Provenance& provenance) {
  std::deque<Sighting>& sightings = sightings_.at(static_cast<size_t>(value));
  const uint64_t elements = elements_of(tensor);
  std::erase_if(sightings, [&](const Sighting& older) { return older.elements == elements; });
  if (sightings.size() == max_sightings) sightings.pop_back();
  const Launch& launch = present.launch;
  sightings.push_front(
      {elements, provenance, launch.task.launch.value_or(0), launch.module, launch.is_module});
}

uint64_t NonfiniteSearch::calls_on(const Channel& channel) const {
  const auto found = calls_.find(channel);
  return found != calls_.end() ? found->second : 0;
}

std::vector<Unchecked> NonfiniteSearch::unchecked() const {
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
