find_package(CLBlast REQUIRED)

add_executable(blas blas.cpp)
target_link_libraries(blas PRIVATE clblast OpenCL::OpenCL)

add_executable(scan scan.cpp)
kautopsy_sanitize(scan)
target_link_libraries(scan PRIVATE kautopsy_numeric)

add_executable(distance distance.cpp)
kautopsy_sanitize(distance)
target_link_libraries(distance PRIVATE kautopsy_numeric)

add_executable(tasks tasks.cpp)
target_link_libraries(tasks PRIVATE kautopsy_library dependency::fmt)
if(KAUTOPSY_SANITIZE)
  target_link_options(tasks PRIVATE -fsanitize=${KAUTOPSY_SANITIZE})
endif()

if(KAUTOPSY_HAS_CUDA)
  add_executable(cuda_launches cuda_launches.cpp)
  target_link_libraries(cuda_launches PRIVATE cuda_stand_in)
  set_target_properties(cuda_launches PROPERTIES SKIP_BUILD_RPATH ON)
endif()
