#include "torch/throws.h"

#include <deque>
#include <ranges>

#include "base/text.h"
#include "probe/course.h"
#include "torch/bad_indices.h"
#include "torch/device_queue.h"
#include "torch/index_writers.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

constexpr size_t max_kept_throws = 16;
constexpr size_t max_compared_frames = 32;
constexpr size_t max_headline = 400;
constexpr size_t max_exception_text = 8 * kibibyte;
// A program may catch exceptions all the time. So only the first few of each kind get the full effort.
constexpr uint32_t thorough_times = 4;
constexpr uint32_t max_passed_on = 256;
constexpr uint64_t thorough_bytes = 32 * mebibyte;
constexpr uint64_t quick_bytes = 256 * kibibyte;

struct Throw {
  probe::TaskRef launch;
  std::vector<probe::TaskRef> launches;
  const Facts* facts = nullptr;
  const Site* site = nullptr;
  std::vector<Tensor> tensors;
  std::optional<BadValue> bad_index;
  probe::Ref<Stack> writer_stack;
  std::optional<BadValue> nonfinite;
  std::shared_ptr<const SavedCall> saved;
};

struct Throws {
  std::mutex mutex;
  std::deque<Throw> newest_first;
  std::map<std::pair<const Facts*, const Site*>, uint32_t> counts;
  uint32_t passed_on = 0;
};

Throws& throws() { return probe::PerProcess<Throws>::get(); }

uint64_t byte_allowance(const abi::Call& call) {
  const std::lock_guard lock(throws().mutex);
  const uint64_t allowance =
      ++throws().counts[{call.facts, call.site}] <= thorough_times ? thorough_bytes : quick_bytes;
  return std::min(allowance, probe::process_config().capture_limit);
}

uint64_t bytes_on_host(const abi::Tensor& tensor) {
  return tensor.device.type == 0 ? tensor.count * size_of(dtype_of(tensor.dtype)) : 0;
}

// Reading from a device would wait for it.
void read_arguments(const abi::Call& call, const KnownCall& known, uint64_t allowance, Throw& thrown) {
  thrown.tensors = known.call->tensors;
  for (size_t index = 0; index < known.listed.size(); ++index) {
    const abi::Tensor& tensor = call.tensors[known.listed[index]];
    Tensor& described = thrown.tensors[index];
    if ((described.role != Role::input && described.role != Role::inout) || tensor.device.type != 0 ||
        tensor.data == nullptr || !is_readable(tensor) || bytes_on_host(tensor) > allowance)
      continue;
    allowance -= bytes_on_host(tensor);
    Readout readout;
    read_now(tensor, {.marks = true}, readout);
    described.before = readout.contents;
    for (const Special value : specials) {
      if (readout.count(value) > 0 && (!thrown.nonfinite || value < thrown.nonfinite->special))
        thrown.nonfinite = {described.name, readout.firsts.at(static_cast<size_t>(value)), value};
    }
  }
}

void add_bad_index(const abi::Call& call, uint64_t allowance, Throw& thrown) {
  std::optional<BadIndex> bad = find_bad_index(call, allowance / sizeof(int64_t));
  if (!bad) return;
  if (const std::optional<IndexWriter> writer = index_writer_of(*bad->tensor)) {
    LastWriter& last =
        bad->value.writer.emplace(LastWriter{.op = writer->facts->name, .launch = writer->launch});
    if (writer->facts->flow == Flow::adopts) last.source = Source::upload;
    if (writer->facts->flow == Flow::allocates) last.source = Source::unwritten;
    if (writer->site != nullptr) thrown.writer_stack = writer->site->stack;
    if (thrown.writer_stack) last.stack = thrown.writer_stack->id;
  }
  thrown.bad_index = std::move(bad->value);
}

std::shared_ptr<const SavedCall> unsaved(std::string reason) {
  return std::make_shared<SavedCall>(SavedCall{.problem = std::move(reason)});
}

std::shared_ptr<const SavedCall> save_within(const abi::Call& call, uint64_t allowance,
                                             const SavedCall* snapshot) {
  uint64_t size = 0;
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) size += bytes_on_host(tensor);
  return size <= allowance
             ? save_call(call, Moment::during, snapshot)
             : unsaved("its tensors were too large to copy for an exception that might be caught");
}

bool was_thrown_from(const Throw& thrown, const Stack& seen) {
  if (seen.frames.empty()) return false;
  // A device's backward pass runs on a thread without Python.
  if (thrown.site == nullptr) {
    const auto call = thrown.launch->needed<probe::Defined<Operator>>(thrown.launch->operator_id);
    return call->phase == Phase::backward &&
           seen.frames[0].file.find("/torch/autograd/") != std::string::npos;
  }
  const std::vector<Frame>& own = thrown.site->stack->frames;
  const size_t count = std::min({own.size(), seen.frames.size(), max_compared_frames});
  const auto is_same_line = [](const Frame& a, const Frame& b) {
    return a.line == b.line && a.file == b.file;
  };
  return count > 0 &&
         std::ranges::equal(std::span(own).first(count), std::span(seen.frames).first(count), is_same_line);
}

// A mask is full of infinities, and no reason why two shapes do not fit.
bool is_about_numbers(std::string_view text) {
  std::string words = " " + lower_case(text) + " ";
  std::ranges::replace_if(words, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  constexpr auto telling = std::to_array<std::string_view>(
      {" nan ", " nans ", " inf ", " infs ", "finite ", " converge", " singular ", " overflow ",
       " should be between ", " std ", " p in ", " rate "});
  return std::ranges::any_of(telling,
                             [&](std::string_view word) { return words.find(word) != std::string::npos; });
}

}  // namespace

void note_throw(const abi::Call& call, const KnownCall& known, probe::TaskRef launch,
                std::vector<probe::TaskRef> launches, const SavedCall* snapshot) {
  Throw thrown{std::move(launch), std::move(launches), call.facts, call.site};
  const uint64_t allowance = byte_allowance(call);
  try {
    read_arguments(call, known, allowance, thrown);
    add_bad_index(call, allowance, thrown);
    thrown.saved = save_within(call, allowance, snapshot);
  } catch (const std::bad_alloc&) {
    thrown.saved = unsaved("there was no memory for it");
  }
  const std::lock_guard lock(throws().mutex);
  std::deque<Throw>& kept = throws().newest_first;
  if (!kept.empty()) kept.front().saved = nullptr;
  kept.push_front(std::move(thrown));
  if (kept.size() > max_kept_throws) kept.pop_back();
}

Id find_throw(std::span<const abi::Frame> frames, bool has_callee) {
  const std::lock_guard lock(throws().mutex);
  if (throws().newest_first.empty()) return 0;
  const probe::Ref<Stack> seen = stack_of(frames, nullptr);
  Task now;
  probe::stamp(now, false);
  for (const Throw& thrown : throws().newest_first) {
    // A program that has gone on to another step has caught that one.
    if (thrown.launch->step == now.step && !(has_callee && thrown.facts->is_torchs_own) &&
        was_thrown_from(thrown, *seen))
      return thrown.launch->id;
  }
  return 0;
}

void report_throw(Id launch, std::string_view text, std::vector<std::string> quotes) {
  // A NaN behind it comes first.
  device_queue().judge_aside();
  const std::lock_guard lock(throws().mutex);
  const auto thrown =
      std::ranges::find(throws().newest_first, launch, [](const Throw& one) { return one.launch->id; });
  const uint32_t passed_on = quotes.empty() ? 0 : ++throws().passed_on;
  if (thrown == throws().newest_first.end() || passed_on > max_passed_on) return;
  probe::IncidentDraft draft(Cause::failed_operator);
  draft.thread = thrown->launch->thread;
  draft.error_name = text.substr(0, std::min(text.find('\n'), max_headline));
  if (draft.error_name != text) draft.log = text.substr(0, max_exception_text);
  draft.add_history(thrown->launches, thrown->launch.get());
  draft.blame(thrown->launch);
  OperatorException exception{draft.id, thrown->tensors, thrown->bad_index, std::move(quotes)};
  if (!exception.bad_value && is_about_numbers(draft.error_name)) exception.bad_value = thrown->nonfinite;
  std::vector<store::DefinitionRef> needs;
  if (thrown->writer_stack) needs.push_back(thrown->writer_stack);
  probe::record_exception(exception, needs);
  Evidence evidence{.incident = draft.keep(), .is_final = true};
  write_capture(*thrown->launch, passed_on <= thorough_times ? thrown->saved.get() : nullptr,
                CaptureReason::fault, evidence);
  probe::record_evidence(evidence);
  // It may end a watched block, and then the program.
  if (passed_on == 0) throws().newest_first.erase(thrown);
}

}  // namespace kautopsy::pytorch
