#include "cuda/captures.h"

#include <map>
#include <system_error>

#include "cuda/allocations.h"
#include "cuda/code_images.h"
#include "cuda/hooks.h"
#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "store/capture_file.h"

namespace kautopsy::cuda {
namespace {

// A tensor's storage or, where that is not known, a whole allocation. A replay allocates each by itself.
struct Piece {
  probe::Ref<Allocation> allocation;
  std::optional<std::string> input;
  std::optional<std::string> output;
  std::string problem;
};

struct ReadLaunch {
  std::shared_ptr<probe::Defined<Task>> task;  // whose pointers lead into the pieces
  std::vector<Piece> pieces;
  bool has_variables = false;
};

// By task. An entry is taken out while it is worked on.
struct ReadLaunches {
  probe::Mutex mutex;
  std::map<Id, ReadLaunch> by_task;
};

std::optional<ReadLaunch> take_read_launch(Id task) {
  ReadLaunches& all = probe::PerProcess<ReadLaunches>::get();
  const std::lock_guard lock(all.mutex);
  auto entry = all.by_task.extract(task);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void keep_read_launch(Id task, ReadLaunch launch) {
  ReadLaunches& all = probe::PerProcess<ReadLaunches>::get();
  const std::lock_guard lock(all.mutex);
  all.by_task[task] = std::move(launch);
}

probe::Ref<Kernel> kernel_with_code(const Kernel& kernel, const CodeImage& image, const LaunchSetup& setup) {
  auto program = std::make_shared<probe::Defined<Program>>(
      Program{.id = probe::next_id(), .has_variables = image.has_variables});
  program->blobs.push_back(std::make_shared<const store::Blob>(std::string(image.bytes)));
  Unit& unit =
      program->units.emplace_back(Unit{.form = CodeFormat::binary, .blob = program->blobs.back()->hash});
  // The other attributes are hints, or name events and memory that a replay does not have.
  for (const CUlaunchAttribute& attribute : setup.attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE ||
        attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      unit.specializations.push_back({attribute.id, {&attribute.value.pad[0], sizeof attribute.value}});
  }
  auto defined = std::make_shared<probe::Defined<Kernel>>(kernel);
  defined->id = probe::next_id();
  defined->program = defined->refer_to(std::move(program));
  return defined;
}

void point_into_piece(Pointer& pointer, ReadLaunch& launch) {
  const auto whole = launch.task->needed<probe::Defined<Allocation>>(pointer.allocation);
  Allocation part = *whole;
  if (!pointer.tensor.empty()) {
    part.address += pointer.offset - pointer.tensor_offset;
    part.size = pointer.tensor_size;
    pointer.offset = pointer.tensor_offset;
  }
  auto piece = std::ranges::find_if(launch.pieces, [&](const Piece& one) {
    return one.allocation->address == part.address && one.allocation->size == part.size;
  });
  if (piece == launch.pieces.end()) {
    part.id = probe::next_id();
    auto defined = std::make_shared<probe::Defined<Allocation>>(std::move(part));
    defined->needs = whole->needs;
    launch.task->refer_to(defined);
    piece = launch.pieces.insert(piece, {std::move(defined)});
  }
  pointer.allocation = piece->allocation->id;
}

void cut_into_pieces(ReadLaunch& launch) {
  Task& task = *launch.task;
  for (uint32_t index = 0; index < task.arguments.size(); ++index) {
    Argument& argument = task.arguments[index];
    Pointer own{.allocation = argument.allocation, .offset = argument.offset};
    bool is_listed = false;
    for (Pointer& pointer : task.pointers) {
      if (pointer.argument != index) continue;
      point_into_piece(pointer, launch);
      own = pointer;
      is_listed = true;
    }
    if (argument.kind != ArgumentKind::memory) continue;
    if (!is_listed) point_into_piece(own, launch);
    argument.allocation = own.allocation;
    argument.offset = own.offset;
  }
}

std::optional<std::string> read_memory(const Allocation& allocation, CUstream stream) {
  const RelaxedCapture relaxed;
  std::string bytes(allocation.size, '\0');
  const bool is_read = driver().cuMemcpyAsync(address_of(bytes.data()), allocation.address, bytes.size(),
                                              stream) == CUDA_SUCCESS &&
                       driver().cuStreamSynchronize(stream) == CUDA_SUCCESS;
  return is_read ? std::optional(std::move(bytes)) : std::nullopt;
}

std::string save(const std::optional<std::string>& bytes, const store::BlobFolder& blobs) {
  if (!bytes) return "";
  store::BlobFolder::Writer writer(blobs);
  writer.append(*bytes);
  return writer.finish();
}

}  // namespace

void read_inputs(const probe::LiveTask& launch, const LaunchSetup& setup, CUstream stream) {
  const auto kernel = launch.needed<probe::Defined<Kernel>>(launch.kernel);
  const auto image = kernel && setup.function != nullptr ? image_of(setup.function) : nullptr;
  if (!image) return;
  ReadLaunch read{
      std::make_shared<probe::Defined<Task>>(static_cast<const Task&>(launch)), {}, image->has_variables};
  read.task->needs = launch.needs;
  read.task->kernel = read.task->refer_to(kernel_with_code(*kernel, *image, setup));
  cut_into_pieces(read);
  uint64_t room = probe::process_config().capture_limit;
  for (Piece& piece : read.pieces) {
    if (piece.allocation->size > room) {
      piece.problem = "it does not fit in --capture-limit";
      continue;
    }
    room -= piece.allocation->size;
    piece.input = read_memory(*piece.allocation, stream);
    if (!piece.input) {
      piece.problem = "the device did not give it back";
    } else if (holds_pointers(*piece.input)) {
      piece.problem = "it seems to hold pointers, and what they lead to is not captured";
    }
  }
  keep_read_launch(launch.id, std::move(read));
}

void read_outputs(const probe::LiveTask& launch, CUstream stream) {
  std::optional<ReadLaunch> read = take_read_launch(launch.id);
  if (!read) return;
  for (Piece& piece : read->pieces) {
    if (piece.input) piece.output = read_memory(*piece.allocation, stream);
  }
  keep_read_launch(launch.id, std::move(*read));
}

void drop_capture(const probe::LiveTask& launch) { take_read_launch(launch.id); }

void write_capture(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence) {
  const Config& config = probe::process_config();
  const std::optional<ReadLaunch> read = take_read_launch(launch.id);
  if (!read) {
    if (launch.graph) {
      evidence.capture_problem = "a graph is not captured";
    } else if (config.capture.contains(launch.launch.value_or(0))) {
      evidence.capture_problem =
          "its code was loaded out of sight, or the work before it outlasted --wait-limit";
    }
    return;
  }
  try {
    store::CaptureWriter writer(probe::capture_path(launch));
    Capture contents{.task = launch.id,
                     .reason = reason,
                     .timeout_ms = static_cast<uint64_t>(config.timeout ? config.timeout->count() : 0)};
    if (read->has_variables) evidence.capture_problem = "it lacks the program's global variables";
    for (const Piece& piece : read->pieces) {
      contents.storages.push_back({piece.allocation->id, piece.input ? Fidelity::original : Fidelity::missing,
                                   save(piece.input, writer.blobs()), save(piece.output, writer.blobs()),
                                   piece.problem});
      if (!piece.problem.empty())
        evidence.capture_problem =
            (piece.input ? "a buffer makes a replay unsafe: " : "a buffer is missing from it: ") +
            piece.problem;
    }
    read->task->launch = launch.launch;
    evidence.capture = writer.finish(contents, read->task);
    evidence.capture_has_original_inputs =
        std::ranges::all_of(read->pieces, [](const Piece& piece) { return piece.input.has_value(); });
  } catch (const std::system_error& error) {
    evidence.capture_problem = "it could not be written: " + error.code().message();
    probe::lose(error);
  }
}

}  // namespace kautopsy::cuda
