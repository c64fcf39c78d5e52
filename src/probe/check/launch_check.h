#pragma once

#include "probe/check/open_check.h"

namespace kautopsy::probe {

class PlannedCheck : public LaunchCheck {
 public:
  PlannedCheck(Flight& flight, ShadowDevice& device)
      : flight_(flight), launch_(*flight.task), device_(device), tools_(flight.wants.tools) {}

  std::shared_ptr<BuiltTwin> plan(KernelTwins& twins, DriverCompiler& compiler) override;
  std::shared_ptr<BuiltTwin> retreat(const std::string& reason, KernelTwins& twins,
                                     DriverCompiler& compiler) override;

  const Twin& twin() const override { return known_->twin(); }
  const std::vector<ArgumentFacts>& arguments() const override { return facts_.arguments; }
  std::vector<uint64_t> ranges() override;
  std::optional<ShadowArguments> shadows() const override {
    return shadows_ ? std::optional(shadows_->arguments()) : std::nullopt;
  }
  uint64_t report_bytes() const override { return shadows_ ? shadows_->report_size() : report_size(twin()); }
  bool is_gone(uint32_t argument) const override { return std::ranges::count(gone_, argument) > 0; }

  void give_up(std::string reason) override;
  void begin() override;
  void accept(std::unique_ptr<Report> report) override;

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
