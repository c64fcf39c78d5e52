find_package(CLBlast REQUIRED)

add_executable(blas blas.cpp)
target_link_libraries(blas PRIVATE clblast OpenCL::OpenCL)
