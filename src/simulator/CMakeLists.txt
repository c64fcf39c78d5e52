kautopsy_folder(kautopsy_simulator STATIC ir lanes run triton)
kautopsy_hot(kautopsy_simulator)
# Its loops must be vectorised, and round alike on every processor.
target_compile_options(kautopsy_simulator PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=off)
target_link_libraries(kautopsy_simulator PUBLIC kautopsy_config PRIVATE kautopsy_numeric)
set_source_files_properties(lanes/products.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                                          COMPILE_OPTIONS -ffp-contract=fast)

# The sanitizers cannot follow its switches of stacks.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT KAUTOPSY_SANITIZE)
  file(GLOB sources CONFIGURE_DEPENDS threads/*.cpp)
  add_library(kautopsy_threads OBJECT ${sources})
  kautopsy_hot(kautopsy_threads)
  target_compile_options(kautopsy_threads PRIVATE -fcf-protection=none)
  target_link_libraries(kautopsy_threads PUBLIC kautopsy_simulator kautopsy_twin)
  # As one unit, the checks of an access are inlined into each other.
  set_target_properties(kautopsy_threads PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
