add_library(kautopsy_probe SHARED
  address_space.cpp blame.cpp captures.cpp code_owner.cpp crashes.cpp device_errors.cpp hangs.cpp incidents.cpp
  inspection.cpp inspector.cpp inspector_poll.cpp instrumenter.cpp launch_inspection.cpp log.cpp memory_history.cpp
  nonfinite_findings.cpp nonfinite_judge.cpp operands.cpp precedence.cpp provenance.cpp reading.cpp write_queue.cpp
  memories.cpp monitor.cpp notes.cpp phase.cpp probe.cpp program_sources.cpp python_frames.cpp recorder.cpp sampler.cpp signals.cpp
  snapshot.cpp stacks.cpp submission.cpp threads.cpp tracker.cpp unwinder.cpp
  disk_share.cpp switchboard.cpp switches.cpp watch_history.cpp)
kautopsy_part(kautopsy_probe)
kautopsy_injected(kautopsy_probe)
set_target_properties(kautopsy_probe PROPERTIES OUTPUT_NAME kautopsy-probe)
# libunwind also defines the C++ exception entry points. libgcc_s must come first, or they would mix.
target_link_libraries(kautopsy_probe
  PUBLIC kautopsy_numeric kautopsy_store
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS} -Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state PkgConfig::libunwind)
target_sources(kautopsy_probe PRIVATE inline_launches.cpp parent.cpp)
add_subdirectory(api)
target_sources(kautopsy_probe PRIVATE instrumenter_process.cpp)
add_subdirectory(check)
target_sources(kautopsy_probe PRIVATE untyped_launches.cpp)
