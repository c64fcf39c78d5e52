# Apart, so that the scans for CUDA can be tested without a GPU.
add_library(kautopsy_scan_plan STATIC cuda/scan_plan.cpp)
kautopsy_part(kautopsy_scan_plan)
target_link_libraries(kautopsy_scan_plan PUBLIC kautopsy_numeric)

add_library(kautopsy_torch MODULE
  calls.cpp captures.cpp collectives.cpp device_faults.cpp device_queue.cpp entry.cpp facts.cpp operation.cpp
  readouts.cpp operator_inspection.cpp recorder.cpp runtime.cpp scopes.cpp sites.cpp
  blocks.cpp causes.cpp parameter_names.cpp reruns.cpp
  bad_indices.cpp index_writers.cpp passes.cpp throws.cpp
  triton/kernels.cpp triton/launches.cpp triton/simulated_memory.cpp
  audit/audited_call.cpp audit/hooks.cpp audit/spikes.cpp audit/traits.cpp
  device/device_stream.cpp device/glances.cpp device/portable_driver.cpp device/streams.cpp
  cuda/api.cpp cuda/cuda_driver.cpp cuda/scan_kernels.cpp)
kautopsy_part(kautopsy_torch)
kautopsy_embed(kautopsy_torch scan_source ${CMAKE_CURRENT_SOURCE_DIR}/cuda/scan_terms.h
               ${CMAKE_CURRENT_SOURCE_DIR}/cuda/scan.cu)
kautopsy_injected(kautopsy_torch)
set_target_properties(kautopsy_torch PROPERTIES OUTPUT_NAME kautopsy-torch)
target_link_libraries(kautopsy_torch PRIVATE kautopsy_probe kautopsy_scan_plan kautopsy_cuda_codes kautopsy_simulator
                      dependency::nlohmann_json ${CMAKE_DL_LIBS})

# The bridge is compiled on the user's machine, and the Python files run in the user's interpreter.
file(GLOB_RECURSE shipped CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bridge/* python/*.py)
foreach(file ${shipped})
  configure_file(${file} ${PROJECT_BINARY_DIR}/${KAUTOPSY_PRIVATE_DIR}/${file} COPYONLY)
endforeach()
install(DIRECTORY bridge python DESTINATION ${KAUTOPSY_PRIVATE_DIR} PATTERN __pycache__ EXCLUDE)
