// What the recorder tells the rooms above it, which it does not know. attach.cpp lets them subscribe.
#pragma once

#include <array>
#include <chrono>
#include <span>

#include "probe/incidents.h"

namespace kautopsy::probe {

// Listeners are added while the probe is loaded, and are called in that order.
template <class... Arguments>
class Event {
 public:
  using Listener = void (*)(Arguments...);

  void add(Listener listener) { listeners_.at(count_++) = listener; }

  void operator()(Arguments... arguments) const {
    for (const Listener listener : std::span(listeners_).first(count_)) listener(arguments...);
  }

 private:
  std::array<Listener, 4> listeners_{};
  size_t count_ = 0;
};

using Observations = std::span<const Observation>;

struct Events {
  Event<> stream_opening;
  Event<> code_loaded;
  Event<> gate_failed;
  Event<> writes_out_of_sight;
  Event<Memory&> memory_made;
  Event<Memory&> memory_ending;

  // The steps of a task. The first has the time, and is only for a launch on the host.
  Event<uint64_t> launching_on_host;
  Event<Flight&> preparing;  // before it has an id; a listener may wait
  Event<Flight&> tracked;    // only while inspection is on
  Event<Flight&> issued;     // or refused
  Event<Flight&> awaited;    // it has completed while its Submission waited

  // The steps of a poll. The flag says that it is the monitor's, or goes as deep.
  Event<Observations> failures_seen;
  Event<const FlightRef&, Progress, bool> observed;
  Event<bool> polled;

  Event<const LiveStream&> wait_succeeded;
  Event<const LiveStream&, std::span<const TaskRef>, std::string_view, int32_t> wait_failed;

  // Several times a second, with the unfinished tasks and the time since the last.
  Event<Observations, std::chrono::nanoseconds> tick;
  // The launch is to be blamed for a hang, in the incident with this id.
  Event<const Flight&, Id> hanging;
  // An incident has been written that may end the program.
  Event<const Observation&> may_never_end;
  // At exit. The first only if the driver may still be called; it can come twice, and the flag marks the
  // last.
  Event<bool> finishing;
  Event<> exiting;
};

extern Events events;

}  // namespace kautopsy::probe
