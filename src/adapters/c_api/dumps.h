// The start of recording, the switches and dumps, as the C API sees them.
#pragma once

#include <string>

#include "c_api/entry.h"

namespace kautopsy::probe::api {

void connect(const Library& library, const Entry& entry);
const Library& library();

// As the environment asks. False if that cannot be done, which it has then said.
bool start_recording();

uint32_t switches_now();
void post_switches();
void set_switches(uint32_t switches, bool on);

// These two take no lock.
bool looks_for_nonfinite();
bool dumps_at_faults();

void start_dump(const std::string& config_path);
void end_dump();

// Marks the time that a thread spends in the C API.
class InApi {
 public:
  InApi() noexcept;
  InApi(const InApi&) = delete;
  InApi& operator=(const InApi&) = delete;
  ~InApi();
};

}  // namespace kautopsy::probe::api
