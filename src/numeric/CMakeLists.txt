kautopsy_folder(kautopsy_numeric STATIC)
target_compile_options(kautopsy_numeric PRIVATE -fno-semantic-interposition $<$<CONFIG:Release>:-O3>)
target_link_libraries(kautopsy_numeric PUBLIC kautopsy_model PRIVATE dependency::highway Threads::Threads)
# Each includes itself, once for each instruction set.
set_source_files_properties(kernels.cpp distance_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
