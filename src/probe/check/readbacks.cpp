#include "probe/check/readbacks.h"

#include <list>
#include <set>

#include "base/sizes.h"
#include "probe/check/definedness.h"
#include "probe/probe.h"

namespace kautopsy::probe {
namespace {

constexpr uint64_t most_marks_on_their_way = gibibyte;

struct Readback {
  TaskRef task;
  std::string_view operation;
  Ref<Allocation> allocation;
  Id root = 0;
  uint64_t offset_in_root = 0;
  Area region;  // in the root
  TaskRef last_writer;
  std::vector<TypedUse> typed_uses;
  std::unique_ptr<Staging> marks;  // its rows, without space between them
  bool was_seen_ended = false;
};

struct Readbacks {
  Mutex mutex;
  std::list<Readback> pending;
  std::set<Id> reported_roots;

  bool has_reported(Id root) {
    const std::lock_guard lock(mutex);
    return reported_roots.contains(root);
  }
};

// The bytes of a buffer that lie between the members of a kernel's elements.
struct ElementPadding {
  int64_t origin = 0;
  std::vector<bool> in_element;

  bool has(uint64_t offset) const {
    const auto size = static_cast<int64_t>(in_element.size());
    return in_element[(((static_cast<int64_t>(offset) - origin) % size) + size) % size];
  }
};

// What a signature does not list, such as a bit field, counts as padding too.
std::vector<ElementPadding> paddings_of(std::span<const TypedUse> uses) {
  std::vector<ElementPadding> paddings;
  for (const auto& [launch, index, origin] : uses) {
    std::string problem;
    const auto signature = launch->on_stream->runtime->signature_of(
        launch->needed<Defined<Kernel>>(launch->kernel), *launch->on_stream->on_device, problem);
    if (!signature || signature->parameters.at(index).fields.empty()) continue;
    const ParameterUse& parameter = signature->parameters.at(index);
    std::vector<bool> is_padding(parameter.element_size, true);
    for (const Field& field : parameter.fields) {
      const uint64_t end =
          std::min(field.offset + (field.lanes * size_of(field.dtype)), parameter.element_size);
      for (uint64_t byte = field.offset; byte < end; ++byte) is_padding[byte] = false;
    }
    if (std::ranges::count(is_padding, true) > 0) paddings.push_back({origin, std::move(is_padding)});
  }
  return paddings;
}

// Its size is the number of undefined bytes, and its offset that of the first.
BadAccess undefined_part_of(const Readback& readback, std::string_view marks) {
  BadAccess part{.operation = std::string(readback.operation), .reads = true};
  if (marks.find(static_cast<char>(untouched_mark)) == std::string_view::npos) return part;
  const std::vector<ElementPadding> paddings = paddings_of(readback.typed_uses);
  size_t next = 0;
  readback.region.any_row([&](uint64_t begin, uint64_t end) {
    for (uint64_t byte = begin; byte < end; ++byte) {
      if (marks[next++] == 0 || std::ranges::any_of(paddings, [&](const auto& one) { return one.has(byte); }))
        continue;
      if (part.size++ == 0) part.offset = static_cast<int64_t>(byte - readback.offset_in_root);
    }
    return false;
  });
  return part;
}

void judge_readback(const Readback& readback) {
  Readbacks& readbacks = PerProcess<Readbacks>::get();
  const std::optional<std::string_view> marks = readback.marks->contents();
  if (!marks || readback.task->progress != Progress::complete || readback.task->was_cancelled() ||
      readbacks.has_reported(readback.root))
    return;
  const BadAccess part = undefined_part_of(readback, *marks);
  if (part.size == 0) return;
  {
    const std::lock_guard lock(readbacks.mutex);
    if (!readbacks.reported_roots.insert(readback.root).second) return;
  }
  report_offence({.cause = Cause::undefined_readback,
                  .facts = {.access = part,
                            .object = {.end = static_cast<int64_t>(readback.allocation->size)},
                            .circumstance = Circumstance::readback},
                  .launch = readback.task,
                  .allocation = readback.allocation,
                  .other_task = readback.last_writer});
}

// A program maps a fresh buffer to fill it or to have pinned memory, and may ask for more access than it
// needs.
bool fetches_results(HostAccess access, const TaskRef& last_writer) {
  if (access == HostAccess::copy) return true;
  return last_writer && (access == HostAccess::map_to_read || last_writer->is_launch());
}

}  // namespace

void watch_readback(const TaskRef& transfer, Memory& memory, Area region, HostAccess access,
                    ShadowDevice& device) {
  const Id root = memory.root().allocation()->id;
  Readbacks& readbacks = PerProcess<Readbacks>::get();
  if (!may_be_undefined(memory, region) || !fetches_results(access, last_writer_of(memory)) ||
      readbacks.has_reported(root))
    return;
  UndefinedBytes bytes = undefined_bytes_of(memory, nullptr, false, device);
  if (!bytes.marks && !bytes.lacks_room) return;
  region.offset += memory.offset_in_root();
  std::unique_ptr<Staging> marks;
  if (bytes.marks && Staging::unsettled_bytes() <= most_marks_on_their_way) {
    marks = std::make_unique<Staging>(region.size());
    if (marks->destination() != nullptr)
      marks->work() = device.read(*bytes.marks, region, marks->destination());
  }
  if (!marks || !marks->work()) {
    unchecked(transfer->op(), "there was no room to tell whether it gives the host undefined bytes");
    return;
  }
  Readback readback{transfer,
                    access == HostAccess::copy ? "read" : "map",
                    memory.allocation(),
                    root,
                    memory.offset_in_root(),
                    region,
                    std::move(bytes.last_writer),
                    typed_uses_of(memory),
                    std::move(marks)};
  const std::lock_guard lock(readbacks.mutex);
  readbacks.pending.push_back(std::move(readback));
}

void attend_readbacks() {
  Readbacks* readbacks = PerProcess<Readbacks>::peek();
  if (readbacks == nullptr) return;
  const bool is_monitor = this_thread().belongs_to_probe;
  std::list<Readback> ended;
  {
    const std::lock_guard lock(readbacks->mutex);
    for (auto next = readbacks->pending.begin(); next != readbacks->pending.end();) {
      const auto one = next++;
      if (has_ended(one->task->progress) && (std::exchange(one->was_seen_ended, true) || !is_monitor))
        ended.splice(ended.end(), readbacks->pending, one);
    }
  }
  for (const Readback& readback : ended) judge_readback(readback);
}

}  // namespace kautopsy::probe
