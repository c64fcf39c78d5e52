# With -g, so that an autopsy has source lines.
add_executable(histogram histogram.c)
target_compile_options(histogram PRIVATE -g -O1)
target_link_libraries(histogram PRIVATE OpenCL::OpenCL)
