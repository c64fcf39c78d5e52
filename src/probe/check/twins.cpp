#include "probe/check/twins.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <numeric>
#include <system_error>

#include "base/printable.h"
#include "config/values.h"
#include "probe/check/source_lines.h"
#include "probe/programs.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_remembered_proofs = 4096;
constexpr uint32_t partial_builds = 3;
constexpr int max_macro_rounds = 5;
constexpr size_t max_twins_of_a_kernel = 64;
constexpr size_t max_layouts_of_a_twin = 32;

// Says on a terminal why the program stands still, if it does so for long.
class SlowStepNotice {
 public:
  explicit SlowStepNotice(std::string message) {
    if (isatty(STDERR_FILENO) == 0) return;
    try {
      start_probe_thread("kautopsy-notice", [state = state_, message = std::move(message)] {
        std::unique_lock lock(state->mutex);
        if (!state->changed.wait_for(lock, std::chrono::seconds(2), [&] { return state->is_done; }))
          say(message);
      });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the step goes on without a word
    }
  }
  SlowStepNotice(const SlowStepNotice&) = delete;
  SlowStepNotice& operator=(const SlowStepNotice&) = delete;

  ~SlowStepNotice() {
    const std::lock_guard lock(state_->mutex);
    state_->is_done = true;
    state_->changed.notify_one();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_done = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

std::string building_notice(const Kernel& kernel) {
  return fmt::format("the driver is building the checked form of {}", printable(shortened(kernel.name)));
}

void refuse_in_callback() {
  if (this_thread().callback_depth > 0)
    throw Uncheckable(
        "it was launched from a callback before its checks were ready, and a callback must not wait");
}

// Adds the driver's answers where they differ from what the instrumenter assumed. False if none does.
bool correct_macros(const std::vector<store::DriverMacro>& assumed, const Program& program,
                    DriverCompiler& compiler, std::vector<store::DriverMacro>& corrections) {
  if (assumed.empty()) return false;
  std::vector<std::string> names(assumed.size());
  std::ranges::transform(assumed, names.begin(), &store::DriverMacro::name);
  const std::vector<store::DriverMacro> real = compiler.macros(names, program.units.at(0).options);
  const size_t known = corrections.size();
  for (size_t index = 0; index < assumed.size(); ++index) {
    const store::DriverMacro& macro = real.at(index);
    if (macro.is_defined != assumed[index].is_defined || macro.value != assumed[index].value)
      corrections.push_back(macro);
  }
  return corrections.size() > known;
}

void require_same_parameters(const Kernel& kernel, const store::TwinReply& reply) {
  if (kernel.parameters.size() != reply.twin.parameter_count) {
    throw Uncheckable(fmt::format("the driver gives it {} parameters, but Clang reads {} in its source",
                                  kernel.parameters.size(), reply.twin.parameter_count));
  }
  for (size_t index = 0; index < std::min(kernel.parameters.size(), reply.parameter_names.size()); ++index) {
    const std::string& theirs = kernel.parameters[index].name;
    const std::string& ours = reply.parameter_names[index];
    if (!theirs.empty() && !ours.empty() && theirs != ours) {
      throw Uncheckable(fmt::format("the driver calls parameter {} '{}', but Clang reads '{}' in its source",
                                    index, theirs, ours));
    }
  }
}

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string proof_key(const LaunchFacts& facts) {
  std::string key;
  key.reserve(sizeof facts + (facts.arguments.size() * sizeof(ArgumentFacts)));
  append_bytes(key, facts.dimensions);
  for (const auto* sizes : {&facts.global_offset, &facts.global_size, &facts.local_size})
    append_bytes(key, *sizes);
  for (const ArgumentFacts& argument : facts.arguments) {
    append_bytes(key, static_cast<uint32_t>(argument.value.size()));
    if (argument.value.empty()) {
      append_bytes(key, std::array{argument.below, argument.above,
                                   (argument.alignment << ban_bits) | bans_of(argument), argument.extent[0],
                                   argument.extent[1], argument.extent[2]});
    }
    key += argument.value;
  }
  return key;
}

}  // namespace

void KnownTwin::ask(DriverCompiler& compiler) {
  const auto program = kernel_->needed<Defined<Program>>(kernel_->program);
  store::TwinRequest request{.traits = compiler.traits(),
                             .kernel = kernel_->name,
                             .tools = variant_.tools,
                             .pooled = variant_.pooled,
                             .has_global_arena = variant_.has_global_arena,
                             .flat_axes = variant_.flat_axes};
  store::TwinReply reply = twin_of(program, request);
  for (int round = 1; correct_macros(reply.assumed, *program, compiler, request.macros); ++round) {
    if (round > max_macro_rounds)
      throw Uncheckable("its source tests too many macros of the driver's in a row");
    reply = twin_of(program, request);
  }
  if (!reply.problem.empty()) throw Uncheckable(reply.problem);
  require_same_parameters(*kernel_, reply);
  twin_ = std::move(reply.twin);
}

void KnownTwin::learn(DriverCompiler& compiler) {
  if (!is_learnt_.load(std::memory_order_acquire)) {
    refuse_in_callback();
    const std::lock_guard lock(slow_step_);
    try {
      const SlowStepNotice notice(fmt::format("instrumenting {}; later runs take it from the cache",
                                              printable(shortened(kernel_->name))));
      if (!is_learnt_) ask(compiler);
    } catch (const Uncheckable& error) {
      problem_ = error.what();
    }
    is_learnt_ = true;
  }
  if (!problem_.empty()) throw Uncheckable(problem_);
}

Sites KnownTwin::all_sites() const {
  Sites sites(twin_.sites.size());
  std::iota(sites.begin(), sites.end(), 0);
  return sites;
}

std::shared_ptr<const Sites> KnownTwin::sites_left(const LaunchFacts& facts) {
  const bool proves = recorder().config.proofs;
  if (proves && twin_.sites.empty()) return nullptr;
  std::string key = proves ? proof_key(facts) : "";
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = proofs_.find(key); known != proofs_.end()) return known->second;
  }
  Sites sites = proves ? sites_to_check(twin_, facts) : all_sites();
  auto left = proves && sites.empty() ? nullptr : std::make_shared<const Sites>(std::move(sites));
  const std::lock_guard lock(mutex_);
  if (proofs_.size() == max_remembered_proofs) proofs_.clear();
  return proofs_[std::move(key)] = std::move(left);
}

std::shared_ptr<BuiltTwin> KnownTwin::built_already(const Sites& sites,
                                                    const std::vector<CellLayout>& layouts) {
  const std::lock_guard lock(mutex_);
  const auto build = builds_.find(layouts);
  if (build != builds_.end() && std::ranges::includes(build->second.sites, sites)) return build->second.twin;
  if (!build_problem_.empty()) throw Uncheckable(build_problem_);
  if (build == builds_.end() && builds_.size() == max_layouts_of_a_twin)
    throw Uncheckable(
        fmt::format("its buffers overlap in more than the limit of {} ways", max_layouts_of_a_twin));
  return nullptr;
}

std::shared_ptr<BuiltTwin> KnownTwin::built_for(const Sites& sites, const std::vector<CellLayout>& layouts,
                                                DriverCompiler& compiler) {
  if (!twin_.obstacle.empty()) throw Uncheckable(twin_.obstacle);
  if (auto built = built_already(sites, layouts)) return built;
  refuse_in_callback();
  const std::lock_guard slow(slow_step_);
  if (auto built = built_already(sites, layouts)) return built;
  const auto known = builds_.find(layouts);
  const Build old = known != builds_.end() ? known->second : Build{};
  Build fresh{.count = old.count + 1};
  // Launches that keep needing other sites must not keep the compiler busy.
  std::ranges::set_union(old.sites, fresh.count > partial_builds ? all_sites() : sites,
                         std::back_inserter(fresh.sites));
  try {
    const SlowStepNotice notice(building_notice(*kernel_));
    fresh.twin = compiler.build(twin_, twin_source(twin_, fresh.sites, layouts));
  } catch (const Uncheckable& error) {
    const std::lock_guard lock(mutex_);
    build_problem_ = error.what();
    throw;
  }
  // The old one goes after the lock, since letting go of it calls the driver.
  const std::lock_guard lock(mutex_);
  return (builds_[layouts] = std::move(fresh)).twin;
}

void KnownTwin::try_launch(BuiltTwin& built, const LiveTask& launch) {
  if (!built.needs_trial(launch) || this_thread().callback_depth > 0) return;
  const std::lock_guard slow(slow_step_);
  if (!built.needs_trial(launch)) return;
  try {
    const SlowStepNotice notice(building_notice(*kernel_));
    built.try_launch(launch);
  } catch (const Uncheckable& error) {
    decltype(builds_) dropped;  // after the lock
    const std::lock_guard lock(mutex_);
    build_problem_ = error.what();
    dropped.swap(builds_);
    throw;
  }
}

std::vector<SourceLine> KnownTwin::lines_of(const std::vector<SourcePlace>& places) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = lines_.try_emplace(&places);
  if (!is_new) return entry->second;
  for (const SourcePlace& place : places)
    entry->second.push_back(source_line(*kernel_->needed<Defined<Program>>(kernel_->program), place));
  return entry->second;
}

void KnownTwin::tell_gaps() {
  if (twin_.unchecked.empty() || has_told_gaps_.exchange(true)) return;
  for (const std::string& gap : twin_.unchecked) unchecked(kernel_->name, gap);
}

std::shared_ptr<KnownTwin> KernelTwins::find(const LiveTask& launch, const TwinVariant& variant) {
  const std::lock_guard lock(mutex_);
  for (const auto& known : known_) {
    if (known->variant() == variant) return known;
  }
  if (known_.size() == max_twins_of_a_kernel)
    throw Uncheckable(fmt::format("it needs more than the limit of {} checked forms", max_twins_of_a_kernel));
  return known_.emplace_back(
      std::make_shared<KnownTwin>(launch.needed<Defined<Kernel>>(launch.kernel), variant));
}

}  // namespace kautopsy::probe
