# What the layer and the helper program share.
add_library(kautopsy_opencl_terms STATIC build_options.cpp error_names.cpp terms.cpp)
kautopsy_part(kautopsy_opencl_terms)
target_include_directories(kautopsy_opencl_terms SYSTEM PUBLIC ${OpenCL_INCLUDE_DIRS})
target_link_libraries(kautopsy_opencl_terms PUBLIC kautopsy_model)

# The layer builds this kernel with the user's driver.
file(READ reduce.cl reduce_source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS reduce.cl)
file(CONFIGURE OUTPUT reduce_source.h @ONLY
     CONTENT "#pragma once\nconstexpr const char* reduce_source = R\"cl(@reduce_source@)cl\";\n")

add_library(kautopsy_opencl_layer MODULE
  readouts.cpp reducer.cpp reducer_programs.cpp stand_ins.cpp
  callbacks.cpp command.cpp event_work.cpp events.cpp extensions.cpp includes.cpp kernels.cpp launches.cpp layer.cpp
  memory.cpp memory_hooks.cpp programs.cpp queues.cpp runtime.cpp signatures.cpp transfers.cpp
  checked_launch.cpp driver_macros.cpp misuse.cpp twin_programs.cpp twin_reports.cpp shadow_commands.cpp
  shared_variables.cpp twin_trials.cpp)
kautopsy_sanitize(kautopsy_opencl_layer)
kautopsy_injected(kautopsy_opencl_layer)
target_include_directories(kautopsy_opencl_layer PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(kautopsy_opencl_layer PROPERTIES OUTPUT_NAME kautopsy-opencl)
target_link_libraries(kautopsy_opencl_layer PRIVATE kautopsy_probe kautopsy_opencl_terms)

add_subdirectory(front)

add_executable(kautopsy_opencl_helper
  helper/build.cpp helper/devices.cpp helper/main.cpp helper/planted_fault.cpp helper/replay.cpp
  helper/storage.cpp helper/trials.cpp)
kautopsy_sanitize(kautopsy_opencl_helper)
kautopsy_install_private(kautopsy_opencl_helper)
set_target_properties(kautopsy_opencl_helper PROPERTIES OUTPUT_NAME kautopsy-opencl)
target_link_libraries(kautopsy_opencl_helper PRIVATE kautopsy_opencl_terms kautopsy_store OpenCL::OpenCL)
target_sources(kautopsy_opencl_helper PRIVATE
  helper/reproducer/c_program.cpp helper/reproducer/code.cpp helper/reproducer/launch.cpp helper/reproducer/memory.cpp)
add_dependencies(kautopsy_opencl_layer kautopsy_opencl_helper)
foreach(part basics buffers building comparison copies files guards images nonfinite pointers reading timeout)
  kautopsy_embed(kautopsy_opencl_helper c_${part} helper/reproducer/c/${part}.c)
endforeach()
