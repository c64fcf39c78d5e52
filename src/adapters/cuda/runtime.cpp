#include <csignal>
#include <string>

#include "cuda/captures.h"
#include "cuda/hooks.h"
#include "probe/incidents.h"

namespace kautopsy::cuda {
namespace {

class Cuda : public probe::Runtime {
 public:
  std::string_view api() const override { return "cuda"; }

  std::string error_name(int32_t code) const override {
    const char* name = nullptr;
    const bool is_known = driver().cuGetErrorName(static_cast<CUresult>(code), &name) == CUDA_SUCCESS;
    return is_known ? name : "error " + std::to_string(code);
  }

  probe::CodeIdentity identify(std::string_view module_path, std::string_view /*symbol*/) const override {
    if (!module_path.substr(module_path.rfind('/') + 1).starts_with("libcuda.so")) return {};
    const bool is_ours = module_path.find(KAUTOPSY_PRIVATE_DIR "/cuda/") != std::string_view::npos;
    return {is_ours ? probe::CodeRole::entry : probe::CodeRole::driver};
  }

  // The program may be aborting over an error from a call that has no hook.
  void explain_signal(std::span<const uint64_t> /*stack*/, probe::IncidentDraft& draft) const override {
    if (draft.signal == SIGABRT) look_for_faults();
  }

  bool capture(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence) const override {
    write_capture(launch, reason, evidence);
    return true;
  }
};

}  // namespace

const probe::Runtime& runtime() {
  static const auto* const instance = new Cuda;
  return *instance;
}

}  // namespace kautopsy::cuda
