// The program behind `kautopsy replay` and `kautopsy doctor`. It is an ordinary OpenCL program, which the
// command records like any other. It ends after one launch, so it releases nothing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opencl/cl.h"
#include "store/capture_file.h"

namespace kautopsy::opencl {

// Throws InputError with the step and the error's name.
void require(cl_int status, std::string_view step);

struct DeviceEntry {
  cl_device_id id;
  std::string name;
  std::string platform;
  std::string driver;
  bool is_cpu;
};

std::vector<DeviceEntry> all_devices();

// One line for each device, with tabs between its number, name, platform, driver and kind.
// Then lines that start with "!" and say what is wrong with the installed drivers.
void list_devices();

// By its number or a part of its name. With no wish, the one most like `recorded`.
DeviceEntry choose_device(std::string_view wish, const Device& recorded);

struct Session {
  explicit Session(DeviceEntry chosen);

  DeviceEntry device;
  cl_context context;
  cl_command_queue queue;
};

cl_program build_captured_program(const Session& session, const store::CaptureFile& capture);

// The captured memory on the device, with the aliasing that it had.
class ReplayedMemory {
 public:
  ReplayedMemory(const Session& session, const store::CaptureFile& capture);

  cl_mem object(Id allocation);
  void* shared_pointer(Id allocation) const { return shared_.at(allocation); }

 private:
  std::string contents_of(const Storage& storage) const;
  void create_root(const Allocation& root, std::string& contents);
  void relocate_pointers(std::string& contents) const;

  const Session& session_;
  const store::CaptureFile& capture_;
  std::map<Id, cl_mem> objects_;
  std::map<Id, void*> shared_;
};

int replay(const store::Path& folder, std::string_view device);

// For the layer: see trial_schema.h.
[[noreturn]] void serve_trials();

// Launches a harmless kernel, then one that faults on a CPU. Other devices are spared the fault.
int run_planted_fault(std::string_view device);
// Writes just behind a sub-buffer, which is harmless since its parent goes on.
int run_planted_overrun(std::string_view device);

}  // namespace kautopsy::opencl
