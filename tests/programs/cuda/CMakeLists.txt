add_library(cuda_stand_in SHARED stand_in/contexts.cpp stand_in/device.cpp stand_in/graphs.cpp stand_in/kernels.cpp
                                 stand_in/memory.cpp stand_in/streams.cpp)
target_include_directories(cuda_stand_in SYSTEM PUBLIC ${CUDA_HEADERS})
target_link_libraries(cuda_stand_in PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(cuda_stand_in PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY stand_in)

# It finds its driver on the library path, so the same file runs on a GPU.
add_executable(cuda_scenes faults.cpp graphs.cpp healthy.cpp main.cpp)
kautopsy_embed(cuda_scenes kernels ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx)
target_compile_options(cuda_scenes PRIVATE -g -O1)
target_link_libraries(cuda_scenes PRIVATE cuda_stand_in Threads::Threads)
set_target_properties(cuda_scenes PROPERTIES SKIP_BUILD_RPATH ON)
if(KAUTOPSY_SANITIZE)
  target_link_options(cuda_scenes PRIVATE -fsanitize=${KAUTOPSY_SANITIZE})
endif()
