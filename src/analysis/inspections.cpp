#include "analysis/inspections.h"

#include <algorithm>

#include "analysis/resolver.h"

namespace kautopsy::store {

struct InspectionOutline {
  TaskOutline task;
};

template <>
struct Schema<InspectionOutline> : Fields<0, &InspectionOutline::task> {};

}  // namespace kautopsy::store

namespace kautopsy::analysis {

namespace {

// A fault reads the tensors of a device's operator again, perhaps after they were delivered.
void add_tensor(Tensor tensor, TaskView& view) {
  const auto known = view.key() != nullptr ? std::ranges::find(view.tensors, tensor.name, &Tensor::name)
                                           : view.tensors.end();
  if (known == view.tensors.end()) {
    view.tensors.push_back(std::move(tensor));
    return;
  }
  const auto worth = [](const std::optional<Contents>& contents) {
    return contents ? std::tuple(true, contents->is_saved, contents->statistics && !contents->is_unfinished)
                    : std::tuple(false, false, false);
  };
  if (worth(tensor.before) > worth(known->before)) known->before = std::move(tensor.before);
  // What was delivered after an overflow is the result.
  if (tensor.after && worth(tensor.after) >= worth(known->after)) known->after = std::move(tensor.after);
}

// The inspection of a framework's operator has only the contents of its tensors, in the same order.
void add_contents(std::vector<Tensor>& inspected, std::vector<Tensor>& tensors) {
  for (size_t index = 0; index < std::min(inspected.size(), tensors.size()); ++index) {
    tensors[index].before = std::move(inspected[index].before);
    tensors[index].after = std::move(inspected[index].after);
  }
}

}  // namespace

struct Inspections::Loaded {
  Loaded(uint32_t segment_number, const store::Path& file, const Recording& recording, Symbols& symbols)
      : number(segment_number),
        segment(file),
        resolver(catalog, store::BlobFolder(recording.folder.inspections()), recording, symbols) {
    catalog.add_definitions(segment);
  }

  uint32_t number;
  store::Segment segment;
  store::Catalog catalog;
  Resolver resolver;
};

Inspections::Inspections(Recording& recording, Symbols& symbols) : recording_(recording), symbols_(symbols) {
  recording.for_each_inspection_segment([this](store::Segment& segment, const store::Path& file) {
    uint32_t index = 0;
    for (const store::Record& record : segment.records()) {
      const auto outline =
          record.is<Inspection>() ? segment.decoded<store::InspectionOutline>(record) : std::nullopt;
      if (outline) places_.push_back({outline->task.id, static_cast<uint32_t>(segments_.size()), index});
      ++index;
    }
    segments_.push_back(file);
  });
  std::ranges::stable_sort(places_, {}, &Place::task);
  for (const Place& place : places_) {
    if (tasks_.empty() || tasks_.back() != place.task) tasks_.push_back(place.task);
  }
}

Inspections::~Inspections() = default;

Inspections::Loaded& Inspections::load(uint32_t segment) {
  constexpr size_t max_loaded = 4;
  for (const auto& loaded : loaded_) {
    if (loaded->number == segment) return *loaded;
  }
  if (loaded_.size() == max_loaded) loaded_.pop_front();
  return *loaded_.emplace_back(
      std::make_unique<Loaded>(segment, segments_.at(segment), recording_, symbols_));
}

std::optional<TaskView> Inspections::launch(Id task) {
  std::optional<TaskView> view;
  for (const Place& place : std::ranges::equal_range(places_, task, {}, &Place::task)) {
    Loaded& loaded = load(place.segment);
    const std::vector<store::Record>& records = loaded.segment.records();
    auto inspection = place.record < records.size()
                          ? loaded.segment.decoded<Inspection>(records[place.record])
                          : std::nullopt;
    if (!loaded.segment.problem().empty()) recording_.damage.insert(loaded.segment.problem());
    if (!inspection) continue;
    if (!view) view = loaded.resolver.task(std::move(inspection->task), Progress::complete);
    if (view->is_framework()) {
      add_contents(inspection->tensors, view->tensors);
    } else {
      for (Tensor& tensor : inspection->tensors) add_tensor(std::move(tensor), *view);
    }
  }
  return view;
}

const Program* Inspections::program(Id id) const {
  for (const auto& loaded : loaded_) {
    if (const auto* found = loaded->catalog.find<Program>(id)) return found;
  }
  return nullptr;
}

void walk_inspections(Recording& recording, Symbols& symbols,
                      const std::function<void(const TaskView&)>& visit) {
  Inspections inspections(recording, symbols);
  for (const Id task : inspections.tasks()) {
    if (const auto launch = inspections.launch(task)) visit(*launch);
  }
}

}  // namespace kautopsy::analysis
