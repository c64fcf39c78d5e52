# In a folder of its own, which goes into LD_LIBRARY_PATH.
set(KAUTOPSY_PRIVATE_DIR ${KAUTOPSY_PRIVATE_DIR}/opencl-loader)
add_library(kautopsy_opencl_front SHARED loader.cpp)
kautopsy_injected(kautopsy_opencl_front)
target_include_directories(kautopsy_opencl_front PRIVATE ${PROJECT_BINARY_DIR}/include/opencl)
target_include_directories(kautopsy_opencl_front SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
target_link_libraries(kautopsy_opencl_front PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(kautopsy_opencl_front PROPERTIES OUTPUT_NAME OpenCL SOVERSION 1)
