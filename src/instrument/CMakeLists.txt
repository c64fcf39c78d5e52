set(signature_sources
  accesses.cpp builtins.cpp carried.cpp coverage.cpp element.cpp flatten.cpp memory_use.cpp opencl_front_end.cpp
  place.cpp signatures.cpp)
set(twin_sources
  isolate.cpp source_names.cpp twin_maker.cpp
  check/loop_versions.cpp check/memcheck.cpp check/origins.cpp check/searches.cpp check/sites.cpp check/strides.cpp
  check/choices.cpp check/twin_frame.cpp
  emit/barrier_shapes.cpp emit/calls.cpp emit/declarations.cpp emit/expressions.cpp emit/opencl_emitter.cpp emit/types.cpp
  prove/conditions.cpp prove/loops.cpp prove/polynomial.cpp prove/progress.cpp prove/prover.cpp
  prove/regrouping.cpp prove/step_graph.cpp prove/terms.cpp prove/values.cpp)
set(tool_sources
  tools/building.cpp tools/fpcheck.cpp tools/initcheck.cpp tools/marks.cpp tools/race_rules.cpp tools/racecheck.cpp
  tools/shadow_tools.cpp tools/synccheck.cpp tools/traffic.cpp tools/uniformity.cpp tools/workshop.cpp)
add_library(kautopsy_instrument STATIC ${signature_sources} ${twin_sources} ${tool_sources} clang_compiler.cpp)
kautopsy_part(kautopsy_instrument)
target_include_directories(kautopsy_instrument SYSTEM PRIVATE ${CLANG_INCLUDE_DIR})
# So that it works wherever it is copied.
kautopsy_embed(kautopsy_instrument opencl_c_base ${CLANG_OPENCL_HEADERS}/opencl-c-base.h)
kautopsy_embed(kautopsy_instrument opencl_c ${CLANG_OPENCL_HEADERS}/opencl-c.h)
target_link_libraries(kautopsy_instrument PUBLIC kautopsy_store PRIVATE ${CLANG_LIBRARY} ${LLVM_LIBRARY})
# LLVM's headers cost more than our code does, so they are read once, and Clang's only where they are needed.
set_target_properties(kautopsy_instrument PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_UNITY_BUILD_BATCH_SIZE STREQUAL 0)
  set_target_properties(kautopsy_instrument PROPERTIES UNITY_BUILD_MODE GROUP)
  set_source_files_properties(${signature_sources} PROPERTIES UNITY_GROUP signatures)
  set_source_files_properties(${twin_sources} PROPERTIES UNITY_GROUP twins)
  set_source_files_properties(${tool_sources} PROPERTIES UNITY_GROUP tools)
endif()
# Its time goes into LLVM's libraries, so more would only slow the build.
target_compile_options(kautopsy_instrument PRIVATE -O1)

# Every twin starts with this.
set(support_source "")
foreach(part support spots races nonfinite votes)
  file(READ emit/${part}.cl text)
  string(APPEND support_source "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS emit/${part}.cl)
endforeach()
file(CONFIGURE OUTPUT support_source.h @ONLY
     CONTENT "#pragma once\nconstexpr const char* support_source = R\"cl(@support_source@)cl\";\n")
target_include_directories(kautopsy_instrument PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(kautopsy_instrumenter main.cpp)
kautopsy_sanitize(kautopsy_instrumenter)
kautopsy_install_private(kautopsy_instrumenter)
set_target_properties(kautopsy_instrumenter PROPERTIES OUTPUT_NAME kautopsy-instrument)
target_link_libraries(kautopsy_instrumenter PRIVATE kautopsy_instrument)
add_dependencies(kautopsy_opencl_layer kautopsy_instrumenter)
