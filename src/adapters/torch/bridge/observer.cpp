// Turns PyTorch's RecordFunction events into calls of the adapter.
#include <ATen/SequenceNumber.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <atomic>
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "graphs.h"
#include "repeats.h"

namespace kautopsy::pytorch::bridge {
namespace {

constexpr std::string_view evaluation_prefix = "autograd::engine::evaluate_function";
constexpr std::string_view step_prefix = "Optimizer.step#";

using Use = Graph::Use;

// While a graph is captured, nothing is recorded on any thread, since autograd's take part.
struct Captures {
  std::atomic<int> count = 0;
  std::mutex mutex;
  std::shared_ptr<Graph> newest;
};

Captures& captures() {
  static auto* const all = new Captures;
  return *all;
}

struct KnownOperator {
  std::string name;
  const Facts* facts;
  bool may_resize;
  std::vector<bool> is_written;  // by parameter
  size_t result_count;
};

struct ThreadState {
  bool may_resize = false;
  size_t result_count = 0;
  int exceptions = 0;
  abi::Call call{};
  Values values;
  std::shared_ptr<Graph> graph;  // that the outermost operator goes into
  // By the address of the name, which each schema has to itself.
  std::unordered_map<const char*, KnownOperator> operators;
};

at::CallbackHandle callback;

// Apart from the rest, so that the many events inside an operator can test it at once.
thread_local const void* outermost;

KnownOperator learn(const c10::FunctionSchema& schema) {
  std::deque<std::string> types;
  std::vector<abi::Parameter> parameters;
  std::vector<bool> written;
  for (const c10::Argument& argument : schema.arguments()) {
    const c10::AliasInfo* alias = argument.alias_info();
    const auto is_write = [](const c10::AliasInfo& info) { return info.isWrite(); };
    const bool is_written =
        alias != nullptr && (alias->isWrite() || std::ranges::any_of(alias->containedTypes(), is_write));
    parameters.push_back({argument.name().c_str(), types.emplace_back(argument.real_type()->str()).c_str(),
                          is_written, argument.is_out()});
    written.push_back(is_written);
  }
  std::vector<const char*> results;
  for (const c10::Argument& result : schema.returns()) results.push_back(result.name().c_str());
  const c10::AliasInfo* shared = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  const bool is_view = shared != nullptr && !shared->isWrite();
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  const abi::Schema described{schema.name().c_str(),
                              schema.overload_name().c_str(),
                              parameters.data(),
                              parameters.size(),
                              results.data(),
                              results.size(),
                              handle && handle->hasTag(at::Tag::pointwise),
                              handle && handle->hasTag(at::Tag::inplace_view),
                              is_view && schema.name() != "aten::to" &&
                                  !has_any(schema.name(), {"contiguous", "reshape", "flatten"})};
  return {schema.name(), adapter->define_operator(&described),
          std::ranges::any_of(parameters, &abi::Parameter::is_written), std::move(written), results.size()};
}

// Null for an event that is no operator.
const KnownOperator* operator_of(const at::RecordFunction& event, ThreadState& thread) {
  const char* name = event.name();
  const auto known = thread.operators.find(name);
  if (known != thread.operators.end() && known->second.name == name) return &known->second;
  const auto schema = event.operator_schema();
  return schema ? &(thread.operators[name] = learn(*schema)) : nullptr;
}

void begin(ThreadState& thread, const void* owner, const Facts* facts) {
  abi::Call& call = thread.call;
  call.facts = facts;
  call.site = current_site(call.python_thread);
  call.has_grad = c10::GradMode::is_enabled();
  call.has_autocast = !c10::impl::tls_is_dispatch_keyset_excluded(c10::autocast_dispatch_keyset);
  call.autograd_thread = at::RecordFunction::currentThreadId();
  call.first_node = at::sequence_number::peek();
  thread.values.show_in(call);
  thread.exceptions = std::uncaught_exceptions();
  if (adapter->begin(&call)) {
    outermost = owner;
  } else {
    thread.values.clear();
  }
}

template <class AddResults>
void finish(ThreadState& thread, bool has_thrown, const AddResults& add_results) {
  abi::Call& call = thread.call;
  call.has_thrown = has_thrown;
  call.end_node = at::sequence_number::peek();
  adapter->returned();
  try {
    if (thread.may_resize) thread.values.describe_again();
    if (!has_thrown) add_results();
  } catch (const std::exception&) {
    call.has_thrown = true;
  }
  thread.values.show_in(call);
  adapter->end(&call);
  outermost = per_thread<Repeats>().event = nullptr;
  thread.values.clear();
}

// False unless a graph is being captured.
bool begin_captured(ThreadState& thread, const void* owner) {
  const std::lock_guard lock(captures().mutex);
  thread.graph = captures().newest;
  if (thread.graph) outermost = owner;
  return thread.graph != nullptr;
}

std::shared_ptr<Graph> end_captured(ThreadState& thread) {
  outermost = nullptr;
  return std::move(thread.graph);
}

std::optional<abi::Scope> scope_of(const at::RecordFunction& event) {
  const std::string_view name = event.name();
  if (event.scope() == at::RecordScope::BACKWARD_FUNCTION) return abi::Scope::node;
  if (name.starts_with(evaluation_prefix)) return abi::Scope::evaluation;
  if (name.starts_with(step_prefix)) return abi::Scope::optimizer_step;
  return std::nullopt;
}

void enter(const at::RecordFunction& event) {
  const auto scope = scope_of(event);
  // An autograd function of the program's has a number and no schema.
  if (!scope && (event.scope() != at::RecordScope::FUNCTION || event.seqNr() < 0)) return;
  void* python_thread = nullptr;
  const abi::Event described{scope.value_or(abi::Scope::function), event.name(), event.seqNr(),
                             scope ? event.forwardThreadId() : at::RecordFunction::currentThreadId(),
                             scope != abi::Scope::evaluation ? current_site(python_thread) : nullptr};
  adapter->enter(&described);
}

void start(const at::RecordFunction& event) {
  auto& thread = per_thread<ThreadState>();
  const KnownOperator* known =
      event.scope() == at::RecordScope::FUNCTION && !event.isAsync() ? operator_of(event, thread) : nullptr;
  if (known == nullptr) {
    enter(event);
  } else if (captures().count > 0) {
    if (known->facts == nullptr || !begin_captured(thread, &event)) return;
    const auto inputs = event.inputs();
    for (size_t slot = 0; slot < std::min(inputs.size(), known->is_written.size()); ++slot)
      thread.graph->note(inputs[slot], known->is_written[slot] ? Use::updated : Use::read);
  } else if (known->facts != nullptr) {
    uint16_t slot = 0;
    for (const c10::IValue& input : last_of(event.inputs(), known->is_written.size()))
      thread.values.add(input, slot++, false);
    thread.result_count = known->result_count;
    thread.may_resize = known->may_resize;
    per_thread<Repeats>().event = &event;
    begin(thread, &event, known->facts);
    if (outermost == nullptr) per_thread<Repeats>().event = nullptr;
  }
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& event) {
  if (is_serving) return nullptr;
  if (outermost != nullptr) {
    if (notes_conduct) problem_of([&] { note_conduct(event); });
    return nullptr;
  }
  try {
    start(event);
  } catch (const std::exception& error) {
    per_thread<ThreadState>().values.clear();
    adapter->pass_over(event.name(), error.what());
  }
  return nullptr;
}

void poison_result(const at::RecordFunction& event) {
  const std::string_view name = event.name();
  if (name != "aten::empty" && name != "aten::empty_strided") return;
  for (const c10::IValue& result : event.outputs()) {
    Values values;
    values.add(result, 0, true);
    for (const abi::Tensor& tensor : values.tensors) adapter->poison(&tensor);
  }
}

void on_end(const at::RecordFunction& event, at::ObserverContext* /*context*/) {
  if (is_serving) return;
  if (outermost == nullptr) {
    if (const auto scope = scope_of(event)) adapter->leave(*scope);
    return;
  }
  if (adapter->poison != nullptr && captures().count == 0) poison_result(event);
  if (outermost != &event) return;
  auto& thread = per_thread<ThreadState>();
  if (thread.graph) {
    const auto graph = end_captured(thread);
    const bool allocates = std::string_view(event.name()).find("empty") != std::string_view::npos;
    for (const c10::IValue& result : event.outputs())
      graph->note(result, allocates ? Use::only_allocated : Use::made);
    return;
  }
  finish(thread, std::uncaught_exceptions() > thread.exceptions, [&] {
    uint16_t slot = 0;
    for (const c10::IValue& result : last_of(event.outputs(), thread.result_count))
      thread.values.add(result, slot++, true);
  });
}

const Facts* define_opaque(const char* name) {
  static constexpr std::array<abi::Parameter, 2> parameters{
      {{"inputs", "Tensor[]"}, {"updated", "Tensor[]", true}}};
  static constexpr std::array results{"results"};
  const abi::Schema schema{name, "", parameters.data(), parameters.size(), results.data(), results.size()};
  return adapter->define_operator(&schema);
}

void add_arguments(Values& values, const abi::Argument* arguments, uint16_t count) {
  using Kind = abi::Argument::Kind;
  for (uint16_t slot = 0; slot < count; ++slot) {
    const abi::Argument& argument = arguments[slot];
    if (argument.kind == Kind::tensor) values.add_tensor(tensor_at(argument.impl), slot, false, abi::no_item);
    if (argument.kind == Kind::integer) values.add(argument.integer, slot, false);
    if (argument.kind == Kind::real) values.add(argument.real, slot, false);
    if (argument.kind == Kind::text) values.add(argument.text, slot, false);
  }
}

Graph& graph_at(void* handle) { return **static_cast<std::shared_ptr<Graph>*>(handle); }

// A replay is meant to be cheap. One tensor is enough to tell its device.
int32_t tensors_of_a_replay() { return adapter->is_inspecting() ? INT32_MAX : 1; }

}  // namespace
}  // namespace kautopsy::pytorch::bridge

// For the Python side. Tensors come as their `_cdata`, and anything else as 0.
#pragma GCC visibility push(default)
extern "C" {
using namespace kautopsy::pytorch;

const abi::Services* kautopsy_bridge_services() { return &bridge::services(); }

void kautopsy_bridge_start(const abi::Adapter* adapter, void* module_call) {
  bridge::adapter = adapter;
  bridge::start_sites(module_call);
  bridge::callback =
      at::addGlobalCallback(at::RecordFunctionCallback(bridge::on_start, bridge::on_end)
                                .needsInputs(true)
                                .needsOutputs(true)
                                .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION,
                                         at::RecordScope::USER_SCOPE}));
}

// While it is off, an operator costs what it would without us.
void kautopsy_bridge_observe(bool is_on) {
  is_on ? at::reenableCallback(bridge::callback) : at::disableCallback(bridge::callback);
}

// Makes the calling thread's operators ours. Returns whether they were.
bool kautopsy_bridge_serve(bool is_on) { return std::exchange(bridge::is_serving, is_on); }

// Whether the calling thread is outside every operator and capture.
bool kautopsy_bridge_is_idle() {
  return bridge::outermost == nullptr && !bridge::is_serving && bridge::captures().count == 0;
}

// Nothing is recorded meanwhile, as in a capture.
void kautopsy_bridge_suspend(int change) { bridge::captures().count += change; }

void* kautopsy_bridge_begin_capture() {
  bridge::Captures& captures = bridge::captures();
  const std::lock_guard lock(captures.mutex);
  ++captures.count;
  return new std::shared_ptr(captures.newest = std::make_shared<bridge::Graph>());
}

void kautopsy_bridge_end_capture(void* graph) {
  bridge::Captures& captures = bridge::captures();
  const std::lock_guard lock(captures.mutex);
  --captures.count;
  if (captures.newest.get() == &bridge::graph_at(graph)) captures.newest = nullptr;
}

void kautopsy_bridge_release_graph(void* graph) {
  delete static_cast<std::shared_ptr<bridge::Graph>*>(graph);
}

// False if it is not recorded; else kautopsy_bridge_end_replay() must follow.
bool kautopsy_bridge_begin_replay(void* handle) {
  if (bridge::outermost != nullptr || bridge::captures().count > 0) return false;
  static const Facts* const facts = bridge::define_opaque("graph replay");
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  bridge::Graph& graph = bridge::graph_at(handle);
  graph.forget_the_dead();
  for (const auto use : {bridge::Use::read, bridge::Use::updated})
    graph.add_to(thread.values, use, bridge::tensors_of_a_replay());
  thread.may_resize = false;
  bridge::begin(thread, &thread, facts);
  return bridge::outermost != nullptr;
}

void kautopsy_bridge_end_replay(void* graph, bool has_thrown) {
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  bridge::finish(thread, has_thrown, [&] {
    bridge::graph_at(graph).add_to(thread.values, bridge::Use::made, bridge::tensors_of_a_replay());
  });
}

// For a call that has already returned. Its parameters are the tensors, and then the numbers.
void kautopsy_bridge_note_call(const Facts* facts, void* const* tensors, int32_t tensor_count,
                               const double* numbers, int32_t number_count) {
  if (bridge::outermost != nullptr || bridge::captures().count > 0 || !bridge::adapter->is_inspecting())
    return;
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  try {
    uint16_t slot = 0;
    for (int32_t index = 0; index < tensor_count; ++index)
      thread.values.add_tensor(bridge::tensor_at(tensors[index]), slot++, false, abi::no_item);
    for (int32_t index = 0; index < number_count; ++index) thread.values.add(numbers[index], slot++, false);
    thread.may_resize = false;
    bridge::begin(thread, &thread, facts);
  } catch (const std::exception& error) {
    thread.values.clear();
    bridge::adapter->pass_over("", error.what());
  }
  if (bridge::outermost != nullptr) bridge::finish(thread, false, [] {});
}

bool kautopsy_bridge_is_inside_operator() { return bridge::outermost != nullptr; }

// For a kernel. False if it is not recorded; else kautopsy_bridge_end_launch() must follow.
bool kautopsy_bridge_begin_launch(const Facts* facts, const abi::Argument* arguments, uint16_t count) {
  if (bridge::outermost != nullptr) return false;
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  try {
    if (bridge::captures().count == 0) {
      bridge::add_arguments(thread.values, arguments, count);
      thread.may_resize = false;
      bridge::begin(thread, &thread, facts);
    } else if (bridge::begin_captured(thread, &thread)) {
      const auto graph = bridge::end_captured(thread);
      for (const abi::Argument& argument : c10::ArrayRef(arguments, count)) {
        if (argument.kind == abi::Argument::Kind::tensor)
          graph->note(bridge::tensor_at(argument.impl), bridge::Use::updated);
      }
    }
  } catch (const std::exception& error) {
    thread.values.clear();
    bridge::adapter->pass_over("", error.what());
  }
  return bridge::outermost != nullptr;
}

void kautopsy_bridge_end_launch(bool has_thrown) {
  bridge::finish(bridge::per_thread<bridge::ThreadState>(), has_thrown, [] {});
}

// Describes a kernel's arguments for `run`, whether or not it is recorded, and returns what that does.
const char* kautopsy_bridge_run_launch(const Facts* facts, const abi::Argument* arguments, uint16_t count,
                                       const char* (*run)(const abi::Call*)) {
  bridge::Values values;
  abi::Call call{facts};
  try {
    bridge::add_arguments(values, arguments, count);
  } catch (const std::exception&) {
    return "its arguments cannot be read";
  }
  values.show_in(call);
  return run(&call);
}

// False if it is not recorded; else kautopsy_bridge_end_region() must follow.
bool kautopsy_bridge_begin_region(void* const* inputs, const bool* is_updated, int32_t count) {
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  if (bridge::outermost != nullptr ||
      (bridge::captures().count > 0 && !bridge::begin_captured(thread, &thread)))
    return false;
  for (int32_t item = 0; item < count; ++item) {
    if (inputs[item] == nullptr) continue;
    const at::Tensor input = bridge::tensor_at(inputs[item]);
    if (thread.graph) {
      thread.graph->note(input, is_updated[item] ? bridge::Use::updated : bridge::Use::read);
    } else {
      thread.values.add_tensor(input, is_updated[item] ? 1 : 0, false, item);
    }
  }
  if (thread.graph) return true;
  static const Facts* const facts = bridge::define_opaque("compiled region");
  thread.may_resize = true;
  bridge::begin(thread, &thread, facts);
  thread.values.let_go_of(0);
  return bridge::outermost != nullptr;
}

void kautopsy_bridge_end_region(void* const* results, int32_t count, bool has_thrown) {
  auto& thread = bridge::per_thread<bridge::ThreadState>();
  const auto for_each_result = [&](const auto& visit) {
    for (int32_t item = 0; item < count; ++item) {
      if (results[item] != nullptr) visit(bridge::tensor_at(results[item]), item);
    }
  };
  if (thread.graph) {
    const auto graph = bridge::end_captured(thread);
    for_each_result([&](const at::Tensor& result, int32_t) { graph->note(result, bridge::Use::made); });
    return;
  }
  bridge::finish(thread, has_thrown, [&] {
    for_each_result(
        [&](const at::Tensor& result, int32_t item) { thread.values.add_tensor(result, 0, true, item); });
  });
}
}
#pragma GCC visibility pop
