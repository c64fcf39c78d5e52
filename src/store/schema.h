// The stored form of each record: a type number, and a Protocol Buffers field number for each member.
// A member's field number is its position in the list, from 1. Users keep runs, so only ever append.
#pragma once

#include <cstdint>
#include <tuple>

#include "model/capture.h"
#include "model/incident.h"
#include "model/process.h"

namespace kautopsy::store {

constexpr uint32_t format_version = 1;

using RecordType = uint16_t;

template <class T>
struct Schema;

// Type 0 is for messages that only stand inside others.
template <RecordType Type, auto... Members>
struct Fields {
  static constexpr RecordType type = Type;
  static constexpr std::tuple members{Members...};
};

// What a program's binary was built from.
struct CachedProgram {
  Program program;
  std::vector<Kernel> kernels;
  std::vector<std::string> contents;  // of the blobs that the program names
};

// The source frames behind one native frame, kept for when the binary has changed or gone.
struct SavedSymbol {
  std::string build_id;
  uint64_t offset = 0;
  std::vector<Frame> frames;
};

// The first fields of a Task, for going through a journal quickly.
struct TaskOutline {
  Id id = 0;
  TaskKind kind = TaskKind::launch;
  uint64_t launch = 0;
  Id kernel = 0;
  std::string name;
  Id stream = 0;
};

// clang-format off
template <> struct Schema<Process> : Fields<1, &Process::host, &Process::pid, &Process::rank,
    &Process::command, &Process::start_ns, &Process::supervisor, &Process::synchronous> {};
template <> struct Schema<Module> : Fields<2, &Module::id, &Module::path, &Module::build_id> {};
template <> struct Schema<Frame> : Fields<0, &Frame::module, &Frame::offset, &Frame::file, &Frame::line,
    &Frame::function> {};
template <> struct Schema<Stack> : Fields<3, &Stack::id, &Stack::frames, &Stack::module> {};
template <> struct Schema<Device> : Fields<4, &Device::id, &Device::api, &Device::name, &Device::platform,
    &Device::driver, &Device::runs_on_host> {};
template <> struct Schema<Stream> : Fields<5, &Stream::id, &Stream::number, &Stream::device,
    &Stream::in_order> {};
template <> struct Schema<Header> : Fields<0, &Header::path, &Header::blob> {};
template <> struct Schema<Specialization> : Fields<0, &Specialization::constant, &Specialization::value> {};
template <> struct Schema<Unit> : Fields<0, &Unit::form, &Unit::blob, &Unit::options, &Unit::directory,
    &Unit::headers, &Unit::specializations> {};
template <> struct Schema<Program> : Fields<6, &Program::id, &Program::units, &Program::linked,
    &Program::link_options, &Program::log_blob, &Program::from_cached_binary, &Program::has_variables> {};
template <> struct Schema<Parameter> : Fields<0, &Parameter::name, &Parameter::type, &Parameter::space,
    &Parameter::dtype, &Parameter::lanes, &Parameter::access> {};
template <> struct Schema<Kernel> : Fields<7, &Kernel::id, &Kernel::name, &Kernel::program,
    &Kernel::parameters, &Kernel::symbol> {};
template <> struct Schema<ImageLayout> : Fields<0, &ImageLayout::extent, &ImageLayout::element_size,
    &ImageLayout::format> {};
template <> struct Schema<Allocation> : Fields<8, &Allocation::id, &Allocation::kind, &Allocation::number,
    &Allocation::size, &Allocation::parent, &Allocation::offset, &Allocation::flags, &Allocation::address,
    &Allocation::stack, &Allocation::image, &Allocation::name> {};
template <> struct Schema<Release> : Fields<9, &Release::allocation> {};
template <> struct Schema<Argument> : Fields<0, &Argument::kind, &Argument::bytes, &Argument::allocation,
    &Argument::offset, &Argument::size> {};
template <> struct Schema<Collective> : Fields<0, &Collective::group, &Collective::sequence,
    &Collective::member, &Collective::size, &Collective::payload> {};
template <> struct Schema<Pointer> : Fields<0, &Pointer::argument, &Pointer::at, &Pointer::allocation,
    &Pointer::offset, &Pointer::tensor, &Pointer::tensor_offset, &Pointer::tensor_size> {};
template <> struct Schema<GraphPlace> : Fields<0, &GraphPlace::graph, &GraphPlace::replay, &GraphPlace::node,
    &GraphPlace::replay_stack> {};
template <> struct Schema<Task> : Fields<10, &Task::id, &Task::kind, &Task::launch, &Task::kernel,
    &Task::name, &Task::stream, &Task::thread, &Task::stack, &Task::time_ns, &Task::global_size,
    &Task::local_size, &Task::global_offset, &Task::arguments, &Task::waits_for,
    &Task::indirect_allocations, &Task::step, &Task::range, &Task::earlier_operator_id, &Task::checked_by,
    &Task::has_lines, &Task::operator_id, &Task::collective, &Task::parent, &Task::scratch_size, &Task::pointers,
    &Task::graph> {};
template <> struct Schema<TaskOutline> : Fields<0, &TaskOutline::id, &TaskOutline::kind,
    &TaskOutline::launch, &TaskOutline::kernel, &TaskOutline::name, &TaskOutline::stream> {};
template <> struct Schema<ProgressReport> : Fields<11, &ProgressReport::running, &ProgressReport::complete,
    &ProgressReport::failed> {};
template <> struct Schema<SingleProgress> : Fields<11, &SingleProgress::running, &SingleProgress::complete,
    &SingleProgress::failed> {};
template <> struct Schema<TaskState> : Fields<0, &TaskState::task, &TaskState::progress> {};
template <> struct Schema<Incident> : Fields<12, &Incident::id, &Incident::cause, &Incident::time_ns,
    &Incident::api, &Incident::thread, &Incident::stack, &Incident::culprit, &Incident::suspects,
    &Incident::suspect_count, &Incident::before, &Incident::bystanders, &Incident::signal,
    &Incident::address, &Incident::access, &Incident::call, &Incident::error_code, &Incident::error_name,
    &Incident::log, &Incident::program, &Incident::timeout_ms, &Incident::gate, &Incident::counter,
    &Incident::op, &Incident::nonfinite, &Incident::consequence_counter, &Incident::parameter,
    &Incident::kernels_option> {};
template <> struct Schema<Placement> : Fields<0, &Placement::allocation, &Placement::address,
    &Placement::was_freed> {};
template <> struct Schema<Evidence> : Fields<13, &Evidence::incident, &Evidence::placements,
    &Evidence::capture, &Evidence::capture_problem, &Evidence::capture_has_original_inputs,
    &Evidence::is_final> {};
template <> struct Schema<Survival> : Fields<14, &Survival::incident> {};
template <> struct Schema<Unchecked> : Fields<15, &Unchecked::op, &Unchecked::reason> {};
template <> struct Schema<Storage> : Fields<0, &Storage::allocation, &Storage::fidelity,
    &Storage::input_blob, &Storage::output_blob, &Storage::problem> {};
template <> struct Schema<Capture> : Fields<16, &Capture::task, &Capture::reason, &Capture::timeout_ms,
    &Capture::storages> {};
template <> struct Schema<Supervision> : Fields<17, &Supervision::name, &Supervision::command,
    &Supervision::options, &Supervision::pid, &Supervision::exit_code, &Supervision::signal,
    &Supervision::end_ns, &Supervision::interrupted_by, &Supervision::unchecked, &Supervision::replay,
    &Supervision::faults> {};
template <> struct Schema<FailedCore> : Fields<0, &FailedCore::unit, &FailedCore::number, &FailedCore::block,
    &FailedCore::offset, &FailedCore::cause> {};
template <> struct Schema<LoggedFault> : Fields<71, &LoggedFault::incident, &LoggedFault::pid,
    &LoggedFault::rank, &LoggedFault::device, &LoggedFault::stream, &LoggedFault::task, &LoggedFault::kernel,
    &LoggedFault::kind, &LoggedFault::code, &LoggedFault::cores, &LoggedFault::assertion,
    &LoggedFault::arguments, &LoggedFault::log, &LoggedFault::line, &LoggedFault::time, &LoggedFault::dump,
    &LoggedFault::tensors> {};
template <> struct Schema<ReplayResult> : Fields<0, &ReplayResult::capture, &ReplayResult::compared,
    &ReplayResult::differing, &ReplayResult::reason> {};
template <> struct Schema<CachedProgram> : Fields<18, &CachedProgram::program, &CachedProgram::kernels,
    &CachedProgram::contents> {};
template <> struct Schema<SavedSymbol> : Fields<19, &SavedSymbol::build_id, &SavedSymbol::offset,
    &SavedSymbol::frames> {};
template <> struct Schema<StillInFlight> : Fields<20, &StillInFlight::task, &StillInFlight::progress> {};
template <> struct Schema<Statistics> : Fields<0, &Statistics::count, &Statistics::nan, &Statistics::posinf,
    &Statistics::neginf, &Statistics::min, &Statistics::max, &Statistics::mean, &Statistics::l2,
    &Statistics::exact_min, &Statistics::exact_max> {};
template <> struct Schema<Contents> : Fields<0, &Contents::statistics, &Contents::hash, &Contents::is_saved,
    &Contents::is_unfinished, &Contents::problem, &Contents::is_rough, &Contents::is_recalled> {};
template <> struct Schema<Tensor> : Fields<0, &Tensor::name, &Tensor::role, &Tensor::dtype, &Tensor::shape,
    &Tensor::strides, &Tensor::layout, &Tensor::before, &Tensor::after, &Tensor::address,
    &Tensor::address_word, &Tensor::label> {};
template <> struct Schema<Inspection> : Fields<21, &Inspection::task, &Inspection::tensors> {};
template <> struct Schema<Ancestor> : Fields<0, &Ancestor::tensor, &Ancestor::value, &Ancestor::source,
    &Ancestor::task, &Ancestor::allocation, &Ancestor::first_index> {};
template <> struct Schema<Magnitude> : Fields<0, &Magnitude::step, &Magnitude::launch, &Magnitude::largest> {};
template <> struct Schema<Ingredient> : Fields<0, &Ingredient::name, &Ingredient::value> {};
template <> struct Schema<Nonfinite> : Fields<0, &Nonfinite::value, &Nonfinite::source, &Nonfinite::tensor,
    &Nonfinite::first_index, &Nonfinite::count, &Nonfinite::tensors, &Nonfinite::ancestors,
    &Nonfinite::was_in_input, &Nonfinite::history, &Nonfinite::ingredients, &Nonfinite::lost_epsilon> {};
template <> struct Schema<Consequence> : Fields<22, &Consequence::incident, &Consequence::task,
    &Consequence::tensor, &Consequence::value, &Consequence::count> {};
// clang-format on

}  // namespace kautopsy::store
