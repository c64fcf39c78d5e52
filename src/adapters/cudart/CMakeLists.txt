if(NOT KAUTOPSY_HAS_CUDA OR NOT KAUTOPSY_HAS_CLANG OR NOT TARGET kautopsy_threads
   OR NOT EXISTS ${CUDA_HEADERS}/crt/host_defines.h)
  message(STATUS "Without Clang and the runtime's headers of CUDA 13 on x86-64, `kautopsy nvcc` is not built")
  return()
endif()

file(STRINGS ${CUDA_HEADERS}/driver_types.h names REGEX "^ *cudaError[A-Za-z0-9]+ *= *[0-9]+")
list(TRANSFORM names REPLACE "^ *(cudaError[A-Za-z0-9]+).*" "KAUTOPSY_ERROR(\\1)")
list(JOIN names "\n" names)
file(CONFIGURE OUTPUT generated/error_names.inc @ONLY CONTENT "@names@\n")

kautopsy_folder(kautopsy_cudart SHARED)
target_include_directories(kautopsy_cudart SYSTEM PRIVATE ${CUDA_HEADERS} ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(kautopsy_cudart PRIVATE kautopsy_threads kautopsy_probe kautopsy_cuda_names)
kautopsy_injected(kautopsy_cudart)
set_target_properties(kautopsy_cudart PROPERTIES OUTPUT_NAME kautopsy-cudart)

foreach(name prelude.h toolchain.cmake fallback/curand_mtgp32_kernel.h fallback/omp.h)
  configure_file(nvcc/${name} ${PROJECT_BINARY_DIR}/${KAUTOPSY_PRIVATE_DIR}/nvcc/${name} COPYONLY)
endforeach()
install(DIRECTORY nvcc DESTINATION ${KAUTOPSY_PRIVATE_DIR})
