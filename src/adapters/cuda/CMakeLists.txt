if(NOT KAUTOPSY_HAS_CUDA)
  message(STATUS "Without the cuda.h of CUDA 13 on x86-64, --cuda is not built")
  return()
endif()

# Lists every symbol that the headers tell of. It is written while configuring, since the linter builds nothing.
set(names cuProfilerInitialize cuProfilerStart cuProfilerStop)
file(GLOB headers ${CUDA_HEADERS}/cuda.h ${CUDA_HEADERS}/cudaEGL.h ${CUDA_HEADERS}/cudaGL.h ${CUDA_HEADERS}/cudaVDPAU.h)
foreach(header ${headers})
  file(STRINGS ${header} lines REGEX "^cu|CUDAAPI +cu|#define +cu")
  foreach(line ${lines})
    if(line MATCHES "__CUDA_API_(PTDS|PTSZ)\\((cu[A-Za-z0-9_]+)\\)")
      string(TOLOWER ${CMAKE_MATCH_1} suffix)
      list(APPEND names ${CMAKE_MATCH_2} ${CMAKE_MATCH_2}_${suffix})
    elseif(line MATCHES "(^|CUDAAPI +|#define +cu[A-Za-z0-9_]+ +)(cu[A-Z][A-Za-z0-9_]+) *(\\(|$)")
      list(APPEND names ${CMAKE_MATCH_2})
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES names)
list(JOIN names ")\nKAUTOPSY_EXPORT(" names)
file(CONFIGURE OUTPUT generated/entry_points.inc @ONLY CONTENT "KAUTOPSY_EXPORT(@names@)\n")

add_executable(kautopsy_cuda_helper helper/replay.cpp)
kautopsy_part(kautopsy_cuda_helper)
kautopsy_install_private(kautopsy_cuda_helper)
target_include_directories(kautopsy_cuda_helper SYSTEM PRIVATE ${CUDA_HEADERS})
set_target_properties(kautopsy_cuda_helper PROPERTIES OUTPUT_NAME kautopsy-cuda-replay)
target_link_libraries(kautopsy_cuda_helper PRIVATE kautopsy_store ${CMAKE_DL_LIBS})

add_library(kautopsy_cuda SHARED
  captures.cpp code_images.cpp
  allocations.cpp command.cpp contexts.cpp driver.cpp faults.cpp forwarding.cpp graph_nodes.cpp graphs.cpp
  kernel_names.cpp launches.cpp node_marks.cpp runtime.cpp streams.cpp tasks.cpp transfers.cpp waits.cpp)
kautopsy_part(kautopsy_cuda)
target_include_directories(kautopsy_cuda SYSTEM PRIVATE ${CUDA_HEADERS} ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(kautopsy_cuda PRIVATE KAUTOPSY_PRIVATE_DIR="${KAUTOPSY_PRIVATE_DIR}")
target_link_libraries(kautopsy_cuda PRIVATE kautopsy_probe ${CMAKE_DL_LIBS})
# In a folder of its own, which goes first on the library path.
set(KAUTOPSY_PRIVATE_DIR ${KAUTOPSY_PRIVATE_DIR}/cuda)
kautopsy_injected(kautopsy_cuda)
set_target_properties(kautopsy_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 INSTALL_RPATH "$ORIGIN/..")
