// The checks of one launch, around the call that hands it to the driver. An adapter calls, in this order:
// plan(); begin(); then accept() if the driver took the twin or the original. retreat() and give_up() may
// come between.
#pragma once

#include "probe/check/open_check.h"

namespace kautopsy::probe {

class LaunchCheck {
 public:
  LaunchCheck(Flight& flight, ToolSet tools, ShadowDevice& device)
      : flight_(flight), launch_(*flight.task), device_(device), tools_(tools) {}

  // The twin to launch, or null if the original is provably safe. It may be slow. Throws Uncheckable.
  std::shared_ptr<BuiltTwin> plan(KernelTwins& twins, DriverCompiler& compiler);
  // The same with memcheck alone, whose twin is far smaller. Throws Uncheckable if nothing smaller is left.
  std::shared_ptr<BuiltTwin> retreat(const std::string& reason, KernelTwins& twins, DriverCompiler& compiler);

  // What the twin takes, as twin/twin.h describes it.
  const Twin& twin() const { return known_->twin(); }
  const std::vector<ArgumentFacts>& arguments() const { return facts_.arguments; }
  std::vector<uint64_t> ranges();
  // Null unless the twin has shadows.
  const ShadowPlan* shadows() const { return shadows_.get(); }
  uint64_t report_bytes() const { return shadows_ ? shadows_->report_size() : report_size(twin()); }
  // The twin must get null for it.
  bool is_gone(uint32_t argument) const { return std::ranges::count(gone_, argument) > 0; }

  // The original runs instead.
  void give_up(std::string reason);
  // Reports what may crash the driver.
  void begin();
  // With the twin's report, if the twin runs.
  void accept(std::unique_ptr<Report> report);

 private:
  std::shared_ptr<BuiltTwin> plan_with_tools(KernelTwins& twins, DriverCompiler& compiler);
  void learn_twin(KernelTwins& twins, DriverCompiler& compiler);
  void drop_shadows();
  void gather_facts();
  ArgumentFacts facts_of(uint32_t index);
  ArgumentFacts facts_of_memory(uint32_t index);
  ArgumentFacts facts_of_released(uint32_t index, const Ref<Allocation>& allocation, uint64_t offset);
  void narrow(uint32_t index, Memory& memory, ArgumentFacts& facts);
  void find_aliased_images();
  bool may_use(uint32_t index) const;
  const Parameter& parameter(uint32_t index) const;
  std::string name_of(uint32_t index) const;
  Offence offence_of(Cause cause, uint32_t index) const;

  Flight& flight_;
  LiveTask& launch_;
  ShadowDevice& device_;
  ToolSet tools_;
  LaunchFacts facts_;
  LaunchBounds bounds_;
  std::vector<uint32_t> pooled_;
  std::vector<uint32_t> gone_;
  std::shared_ptr<KnownTwin> known_;
  std::shared_ptr<BuiltTwin> built_;  // it has the pools that the shadows go back to
  std::unique_ptr<ShadowPlan> shadows_;
  std::vector<Offence> before_;  // these two by when they are reported
  std::vector<Offence> after_;
  std::vector<std::string> gaps_;
  std::string problem_;
};

}  // namespace kautopsy::probe
