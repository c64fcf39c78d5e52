#include "torch/runtime.h"

#include <map>

#include "probe/probe.h"
#include "probe/process.h"
#include "torch/collectives.h"
#include "torch/device_faults.h"
#include "torch/recorder.h"

namespace kautopsy::pytorch {
namespace {

// Such a thread works for whichever operator is running.
bool is_worker(std::span<const uint64_t> stack) {
  return std::ranges::any_of(stack, [](uint64_t address) {
    const auto module = probe::module_at(address);
    const std::string name = module ? store::Path(module->path).filename() : "";
    return name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp");
  });
}

class TorchRuntime : public probe::Runtime {
 public:
  std::string_view api() const override { return "torch"; }
  std::string error_name(int32_t /*code*/) const override { return "error"; }
  probe::CodeIdentity identify(std::string_view /*path*/, std::string_view /*symbol*/) const override {
    return {};
  }

  void explain_signal(std::span<const uint64_t> stack, probe::IncidentDraft& draft) const override {
    salvage_from_devices(draft.signal);
    Recorder::explain_signal(is_worker(stack), draft);
  }

  void tick(std::chrono::nanoseconds elapsed) const override {
    watch_collectives(elapsed);
    Recorder::watch_all(elapsed, watch_devices(elapsed));
  }

  bool capture(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence) const override {
    Recorder::capture_running(launch, reason, evidence);
    return true;
  }
};

}  // namespace

Installation& installation() {
  static auto* const instance = new Installation;
  return *instance;
}

void use_services(const abi::Services& given) {
  using enum DType;
  const std::map<std::string_view, DType> by_name{{"Byte", uint8},
                                                  {"Char", int8},
                                                  {"Short", int16},
                                                  {"Int", int32},
                                                  {"Long", int64},
                                                  {"UInt16", uint16},
                                                  {"UInt32", uint32},
                                                  {"UInt64", uint64},
                                                  {"Bool", boolean},
                                                  {"Half", float16},
                                                  {"BFloat16", bfloat16},
                                                  {"Float", float32},
                                                  {"Double", float64},
                                                  {"ComplexFloat", complex64},
                                                  {"ComplexDouble", complex128},
                                                  {"Float8_e4m3fn", float8_e4m3fn},
                                                  {"Float8_e4m3fnuz", float8_e4m3fnuz},
                                                  {"Float8_e5m2", float8_e5m2},
                                                  {"Float8_e5m2fnuz", float8_e5m2fnuz},
                                                  {"Float8_e8m0fnu", float8_e8m0fnu}};
  installation().services = &given;
  for (const char* name : std::span(given.dtype_names, given.dtype_count)) {
    const auto found = by_name.find(name);
    installation().dtypes.push_back(found != by_name.end() ? found->second : unknown);
  }
}

DType dtype_of(int64_t code) {
  const std::vector<DType>& dtypes = installation().dtypes;
  return std::cmp_less(static_cast<uint64_t>(code), dtypes.size()) ? dtypes[code] : DType::unknown;
}

const probe::Runtime& runtime() {
  static const auto* const instance = new TorchRuntime;
  return *instance;
}

bool is_remote(abi::Device device) {
  static const bool treats_all_so = probe::process_config().reduction == Reduction::device;
  return device.type != 0 || treats_all_so;
}

}  // namespace kautopsy::pytorch
