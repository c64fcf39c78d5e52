#include "c_api/library/loader.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "c_api/library/call_scope.h"
#include "c_api/library/errors.h"
#include "c_api/library/subscribers.h"

namespace kautopsy::library {
namespace {

std::atomic<const Entry*> recording_entry;

constexpr probe::api::Library own_table{sizeof own_table, set_error,
                                        [](const Entry* entry) { recording_entry = entry; }, post_switches,
                                        call_subscribers};

const char* variable(const char* name) {
  // A privileged program must not load what its caller names.
  const char* value = secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

const Entry* load(const char* path) {
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = handle != nullptr ? dlsym(handle, "kautopsy_probe_entry") : nullptr;
  if (symbol != nullptr) return reinterpret_cast<decltype(&kautopsy_probe_entry)>(symbol)(&own_table);
  const char* reason = dlerror();
  set_error(reason != nullptr ? reason : "the probe cannot be loaded");
  return nullptr;
}

const Entry* load_own_probe() {
  constexpr std::string_view name = "/kautopsy/libkautopsy-probe.so";
  Dl_info info{};
  void* self = nullptr;
  // Not on the caller's stack, which may be small.
  const std::unique_ptr<char, decltype(&std::free)> path(
      static_cast<char*>(std::calloc(PATH_MAX + name.size(), 1)), std::free);
  if (!path || dladdr1(&own_table, &info, &self, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(self, RTLD_DI_ORIGIN, path.get()) != 0) {
    set_error("libkautopsy.so cannot find its own folder");
    return nullptr;
  }
  name.copy(path.get() + std::strlen(path.get()), name.size());
  return load(path.get());
}

bool is_asked_to_record() { return variable("KAUTOPSY_OUTPUT") != nullptr; }

void attach_if_asked() {
  if (!is_asked_to_record()) return;
  const Entry* entry = loaded_probe();
  if (entry == nullptr) {
    static_cast<void>(std::fprintf(stderr, "kautopsy: %s; nothing is recorded\n", kautopsy_last_error()));
  } else {
    entry->attach();
  }
}

// Loading takes much stack, and a fork would miss the handlers that are registered while it waits for a call.
[[gnu::constructor]] void load_ahead() {
  if (is_asked_to_record()) loaded_probe();
}

}  // namespace

const Entry* loaded_probe() noexcept {
  // `kautopsy run` names its own probe: its other adapters need that one, and it must read what is written.
  const char* named = variable("KAUTOPSY_PROBE");
  return named != nullptr ? load(named) : load_own_probe();
}

const Entry* recording() noexcept {
  // Unlike the guard of a static variable, it begins again in a child that was forked meanwhile.
  static pthread_once_t first_call = PTHREAD_ONCE_INIT;
  static std::atomic<bool> is_decided;
  if (!is_decided.load(std::memory_order_acquire)) {
    const CallScope scope;
    pthread_once(&first_call, attach_if_asked);
    is_decided = true;
  }
  return recording_entry.load();
}

}  // namespace kautopsy::library
