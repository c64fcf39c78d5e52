#include "compare/explanation.h"

#include <algorithm>

#include "analysis/activity.h"
#include "compare/pairing.h"

namespace kautopsy::analysis::comparing {
namespace {

constexpr size_t most_tensors = 12;
constexpr size_t most_launches_searched = 200'000;
constexpr uint64_t view_reach = 16;

uint64_t view_key(const TaskView& view) {
  Key key;
  key.add(view.op);
  for (const ArgumentView& argument : view.arguments) key.add(argument.argument.bytes);
  for (const Tensor& tensor : view.tensors) key.add(tensor.shape);
  return key.value();
}

}  // namespace

Explainer::Reader& Explainer::reader(size_t side) {
  std::unique_ptr<Reader>& reader = readers_.at(side);
  if (!reader) reader = std::make_unique<Reader>(tables_.at(side)->folder, *symbols_.at(side));
  return *reader;
}

std::optional<TaskView> Explainer::launch(size_t side, Index entry) {
  if (entry == none) return std::nullopt;
  auto view = reader(side).inspections.launch(tables_.at(side)->entries[entry].task);
  if (!view) throw std::runtime_error("a run changed while it was compared");
  return view;
}

Divergence Explainer::outline(const Candidate& candidate) {
  return {.reason = candidate.reason,
          .pair = candidate.pair,
          .launches = {launch(0, candidate.blamed[0]), launch(1, candidate.blamed[1])},
          .tensor = candidate.tensor,
          .arguments = candidate.arguments,
          .related = launch(candidate.related.side, candidate.related.entry),
          .related_side = candidate.related.side,
          .is_certain = candidate.is_certain,
          .may_be_unmapped = candidate.may_be_unmapped && candidate.is_healed(),
          .ends_span = tables_[1]->pattern(candidate.entries[1]).is_region &&
                       !tables_[0]->pattern(candidate.entries[0]).is_region,
          .inherited_by = candidate.inherited_by,
          .folders = {tables_[0]->folder, tables_[1]->folder}};
}

Divergence Explainer::explain(const Candidate& candidate) {
  Divergence divergence = outline(candidate);
  const Both<const LaunchPattern*> patterns{&tables_[0]->pattern(candidate.entries[0]),
                                            &tables_[1]->pattern(candidate.entries[1])};
  const Both<TaskView> views{launch(0, candidate.entries[0]).value_or(TaskView{}),
                             launch(1, candidate.entries[1]).value_or(TaskView{})};
  const Pairing pairing = pair_slots(*patterns[0], *patterns[1]);
  for (const bool is_output : {false, true}) {
    for (const Both<Index>& slots : is_output ? pairing.outputs : pairing.inputs) {
      TensorComparison& row = divergence.tensors.emplace_back(TensorComparison{.is_output = is_output});
      Both<Index> values{none, none};
      for (const size_t side : {0, 1}) {
        if (slots.at(side) == none) continue;
        Tensor tensor = views.at(side).tensors.at(patterns.at(side)->slots[slots.at(side)].tensor);
        if (!is_output && !tensor.before && tensor.role != Role::inout) tensor.before = tensor.after;
        (is_output ? tensor.before : tensor.after).reset();
        row.tensors.at(side) = std::move(tensor);
        values.at(side) = tables_.at(side)->value(candidate.entries.at(side), slots.at(side));
      }
      if (values[0] == none || values[1] == none) continue;
      const Gap gap = meter_.measure(tables_, values);
      row.is_cropped =
          tables_[0]->values[values[0]].whole != none || tables_[1]->values[values[1]].whole != none;
      std::tie(row.basis, row.error, row.is_reordered, row.distance) =
          std::tuple(gap.basis, gap.error, gap.is_reordered, gap.distance);
    }
  }
  if (divergence.tensors.size() > most_tensors) {
    std::ranges::stable_sort(divergence.tensors, std::greater(), &TensorComparison::error);
    divergence.tensors.resize(most_tensors);
    std::ranges::stable_sort(divergence.tensors, {}, &TensorComparison::is_output);
  }
  return divergence;
}

void Explainer::find_view(const Candidate& candidate, Divergence& divergence) {
  const LaunchPattern& pattern = tables_[1]->pattern(candidate.entries[1]);
  const auto slot = std::ranges::find(pattern.slots, candidate.tensor, &Slot::name);
  const bool may_be_viewed = candidate.reason == Reason::view || candidate.reason == Reason::weight ||
                             candidate.reason == Reason::input;
  if (!may_be_viewed || divergence.related || !pattern.is_call || pattern.is_container ||
      slot == pattern.slots.end() || tables_[1]->entries.size() > most_launches_searched)
    return;
  Both<std::vector<TaskView>> views;
  Both<uint64_t> ends{};
  for (const size_t side : {0, 1}) {
    const uint64_t end = ends.at(side) = tables_.at(side)->entries[candidate.entries.at(side)].launch;
    walk_journal(reader(side).recording, *symbols_.at(side), {.on_task = [&](const TaskView& view) {
                   const uint64_t number = view.task.launch.value_or(end);
                   if (number < end && end - number <= 3 * view_reach &&
                       std::ranges::none_of(view.tensors, has_contents))
                     views.at(side).push_back(view);
                 }});
  }
  for (uint64_t back = 1; back <= view_reach; ++back) {
    for (const uint8_t side : {uint8_t{1}, uint8_t{0}}) {
      for (const TaskView& view : views.at(side)) {
        if (view.task.launch != ends.at(side) - back || view.tensors.empty()) continue;
        uint64_t count = 1;
        for (const uint64_t length : view.tensors.back().shape) count *= length;
        const auto is_alike = [&](const TaskView& other) { return view_key(other) == view_key(view); };
        if (count != slot->count || std::ranges::any_of(views.at(1 - side), is_alike)) continue;
        divergence.related = view;
        divergence.related_side = side;
        return;
      }
    }
  }
}

}  // namespace kautopsy::analysis::comparing
