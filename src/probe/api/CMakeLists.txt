# The C API's side of the probe. libkautopsy.so calls it through entry.h.
target_sources(kautopsy_probe PRIVATE
  arguments.cpp binaries.cpp delivery.cpp devices.cpp dumps.cpp entry.cpp faults.cpp launches.cpp lineage.cpp
  task_table.cpp tensors.cpp accesses.cpp allocations.cpp roomy_stack.cpp)
target_include_directories(kautopsy_probe PRIVATE ${PROJECT_SOURCE_DIR}/include)
