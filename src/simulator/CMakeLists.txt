kautopsy_folder(kautopsy_simulator STATIC ir lanes run triton)
kautopsy_hot(kautopsy_simulator)
# Its loops must be vectorised, and round alike on every processor.
target_compile_options(kautopsy_simulator PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=off)
target_link_libraries(kautopsy_simulator PUBLIC kautopsy_config PRIVATE kautopsy_numeric)
set_source_files_properties(lanes/products.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                                          COMPILE_OPTIONS -ffp-contract=fast)
