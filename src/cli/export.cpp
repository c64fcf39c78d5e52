#include <fcntl.h>

#include <iostream>

#include "base/error.h"
#include "base/progress_line.h"
#include "cli/export_target.h"
#include "cli/exports.h"
#include "cli/opened_run.h"
#include "cli/places.h"
#include "cli/verbs.h"
#include "config/values.h"
#include "report/export/arrays.h"
#include "report/export/csv.h"
#include "report/text/lines.h"
#include "store/capture_file.h"

namespace kautopsy::cli {
namespace {

using report::ExportEntry;

enum class ExportFormat : uint8_t {
  npy_folder,
  npy_file,
  safetensors,
  csv,
  trace,
  c_folder,
  c_file,
  health,
  tensorboard
};

constexpr int new_file = O_WRONLY | O_CREAT | O_EXCL;

ExportFormat format_of(const ExportArguments& arguments) {
  const std::string& output = arguments.output;
  if (output.empty()) throw InputError("export needs a path after -o");
  const std::string extension = lower_case(store::Path(output).extension().string());
  std::string name = normalized(arguments.format);
  if (name.empty() && output == "-") name = "csv";
  if (name.empty() && !extension.empty()) name = extension.substr(1);
  const bool is_capture =
      !arguments.path.empty() && store::CaptureFile::is_capture(folder_meant_by(arguments.path));
  if (name.empty()) name = is_capture ? "c" : "npy";
  if (name == "json" || name == "perfetto") name = "trace";
  constexpr std::array formats{"npy", "safetensors", "csv", "trace", "c", "health", "tensorboard"};
  if (std::ranges::count(formats, name) == 0) {
    throw InputError(fmt::format(
        "export has no format \"{}\"; use --format npy, safetensors, csv, trace, c, health or tensorboard",
        name));
  }
  if (is_capture && name != "c") throw InputError("a capture can only become a C program: use --format c");
  if (name != "csv" && name != "trace" && name != "health" && output == "-")
    throw InputError("only csv, health and trace can go to standard output");
  if (name == "npy") return extension == ".npy" ? ExportFormat::npy_file : ExportFormat::npy_folder;
  if (name == "c") return extension == ".c" ? ExportFormat::c_file : ExportFormat::c_folder;
  if (name == "tensorboard") return ExportFormat::tensorboard;
  if (output.ends_with('/'))
    throw InputError(fmt::format("{} is one file, but {} names a folder", name, output));
  if (name == "trace") return ExportFormat::trace;
  if (name == "health" || (name == "csv" && has_only_health(arguments.path))) return ExportFormat::health;
  return name == "csv" ? ExportFormat::csv : ExportFormat::safetensors;
}

// From the flags alone: the variables say what to record.
Selection selection_to_export(const Settings& settings) {
  Config config;
  const Environment flags = settings.as_variables();
  for (const Option& option : options()) {
    if (settings.has(option)) option.apply(config, flags.at(option.variable), option.name);
  }
  return config.watch.selection;
}

std::string tensors_text(uint64_t count) { return fmt::format("{} tensor{}", count, count == 1 ? "" : "s"); }

// One export: it feeds a format, and tells the user what is missing from it.
class Export {
 public:
  explicit Export(const ExportArguments& arguments)
      : walk_(selection_to_export(arguments.settings), arguments.tensors), opened_(arguments.path) {}

  // The amount of work is not known beforehand, so it shows only the time.
  void show_progress() {
    if (!progress_) progress_.emplace("exporting", 0);
    progress_->advance(0);
  }

  void write_csv(const std::function<void(std::string_view)>& write) {
    report::CsvTable table(write);
    walk_.walk(opened_.run(), [&](const ExportEntry& entry) {
      table.add(entry, entry.name);
      ++chosen_;
      ++exported_;
    });
    report_gaps("--stats");
    table.flush();
  }

  // An InputError from `take` leaves that array out.
  void for_each_array(const report::Checkpoint& checkpoint,
                      const std::function<void(const ExportEntry&, report::SavedArray)>& take) {
    walk_.walk(opened_.run(), [&](const ExportEntry& entry) {
      checkpoint();
      ++chosen_;
      if (!entry.contents.is_saved) {
        if (unsaved_++ == 0 || unsaved_reason_.empty()) unsaved_reason_ = entry.contents.problem;
        return;
      }
      try {
        take(entry, report::SavedArray(entry, checkpoint));
        ++exported_;
        if (entry.contents.is_unfinished) say("{} has only the first part of its tensor", entry.name);
      } catch (const InputError& error) {
        ++damaged_;
        say("{} is left out: {}", entry.name, error.what());
      }
    });
    report_gaps("--tensors");
  }

  int finish(const std::string& output) {
    if (output != "-") say("exported {} to {}", tensors_text(exported_), output);
    return damaged_ == 0 && walk_.damage.empty() ? 0 : exit_status::bad_input;
  }

 private:
  template <class... Arguments>
  void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    progress_.reset();
    report::Lines(stderr).add("kautopsy: {}", fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  // Throws InputError if there is nothing to write.
  void report_gaps(std::string_view recording_flag) {
    for (const std::string& problem : walk_.damage) say("{}", problem);
    if (walk_.has_gaps) say("not everything in this run was inspected; `kautopsy show` says what and why");
    if (walk_.inspected_launches == 0) {
      throw InputError(fmt::format("{} has no launch whose numbers were kept; record with `kautopsy run {}`",
                                   opened_.shown_path().string(), recording_flag));
    }
    for (const std::string& sentence : walk_.unmatched()) say("{}", sentence);
    if (chosen_ == 0) throw InputError("nothing was exported: the selection matches no tensor");
    const std::string reason =
        unsaved_reason_.empty() ? "record with `kautopsy run --tensors`" : unsaved_reason_;
    if (unsaved_ == chosen_) throw InputError("the contents of the chosen tensors were not saved: " + reason);
    if (unsaved_ > 0) say("left out {} whose contents were not saved: {}", tensors_text(unsaved_), reason);
    if (exported_ == 0) throw InputError("nothing was exported: the chosen tensors are damaged");
  }

  report::ExportWalk walk_;
  OpenedRun opened_;
  std::optional<ProgressLine> progress_;
  uint64_t chosen_ = 0;
  uint64_t exported_ = 0;
  uint64_t damaged_ = 0;
  uint64_t unsaved_ = 0;
  std::string unsaved_reason_;
};

void write_npy_folder(Export& job, const store::Path& folder, const report::Checkpoint& checkpoint) {
  store::create_private_folders(folder);
  store::File index(folder / "index.csv", new_file);
  index.append(report::byte_order_mark);
  report::CsvTable table([&](std::string_view text) { index.append(text); });
  job.for_each_array(checkpoint, [&](const ExportEntry& entry, const report::SavedArray& array) {
    const std::string name = report::npy_file_name(entry.name, array.dtype);
    if (std::filesystem::exists(folder / name)) throw InputError("the run has it twice");
    // The saved contents may yet change under a second reading.
    const store::Draft draft(folder);
    store::File file(draft.path(), new_file);
    report::write_npy(array, file, checkpoint);
    draft.publish(folder / name);
    table.add(entry, name);
  });
  table.flush();
}

void write_npy_file(Export& job, const store::Path& path, const report::Checkpoint& checkpoint) {
  std::optional<report::SavedArray> only;
  job.for_each_array(checkpoint, [&](const ExportEntry& entry, report::SavedArray array) {
    if (only) throw std::length_error("a .npy file holds one tensor, and more are chosen");
    if (entry.contents.is_unfinished)
      throw std::length_error(entry.name + " would look whole under your name for it");
    only = std::move(array);
  });
  store::File file(path, new_file);
  if (only) report::write_npy(*only, file, checkpoint);
}

void write_safetensors(Export& job, const store::Path& path, const report::Checkpoint& checkpoint) {
  report::Safetensors arrays;
  job.for_each_array(checkpoint, [&](const ExportEntry& entry, report::SavedArray array) {
    arrays.add(entry.name, std::move(array));
  });
  store::File file(path, new_file);
  arrays.write(file, checkpoint);
}

void write_csv_file(Export& job, const store::Path& path, const report::Checkpoint& checkpoint) {
  store::File file(path, new_file);
  file.append(report::byte_order_mark);
  job.write_csv([&](std::string_view text) {
    checkpoint();
    file.append(text);
  });
}

void export_to_path(Export& job, ExportFormat format, const ExportArguments& arguments) {
  const ExportTarget target(arguments.output, format == ExportFormat::npy_folder, arguments.force);
  const store::Path draft = target.draft();
  const report::Checkpoint checkpoint = [&] {
    target.checkpoint();
    job.show_progress();
  };
  switch (format) {
    case ExportFormat::npy_folder: write_npy_folder(job, draft, checkpoint); break;
    case ExportFormat::npy_file: write_npy_file(job, draft, checkpoint); break;
    case ExportFormat::safetensors: write_safetensors(job, draft, checkpoint); break;
    default: write_csv_file(job, draft, checkpoint); break;
  }
  target.publish(draft);
}

int export_tensors(ExportFormat format, const ExportArguments& arguments) {
  Export job(arguments);
  try {
    if (arguments.output == "-") {
      job.write_csv([](std::string_view text) { std::cout << text; });
    } else {
      export_to_path(job, format, arguments);
    }
  } catch (const std::length_error& error) {
    throw InputError(fmt::format("{}; choose other tensors, or export to a folder", error.what()));
  }
  return job.finish(arguments.output);
}

}  // namespace

int export_run(const ExportArguments& arguments) {
  const ExportFormat format = format_of(arguments);
  const Selection selection = selection_to_export(arguments.settings);
  const bool is_program = format == ExportFormat::c_folder || format == ExportFormat::c_file;
  const bool chooses_tensors = !arguments.tensors.empty() || !selection.inputs || !selection.outputs;
  if (is_program && (chooses_tensors || selection != Selection()))
    throw InputError("a C program is made of one capture: name that, instead of a selection");
  if (format == ExportFormat::trace && chooses_tensors)
    throw InputError("a trace has whole launches, so --tensor and --sides do not apply");
  try {
    if (is_program) return export_reproducer(arguments, format == ExportFormat::c_folder);
    if (format == ExportFormat::health || format == ExportFormat::tensorboard)
      return export_health(arguments, selection, format == ExportFormat::tensorboard);
    return format == ExportFormat::trace ? export_trace(arguments, selection)
                                         : export_tensors(format, arguments);
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("cannot export to {}: {}", arguments.output, error.code().message()));
  }
}

}  // namespace kautopsy::cli
