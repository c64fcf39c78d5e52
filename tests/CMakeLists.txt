find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
set(KAUTOPSY_TEST_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with pytest, pytest-xdist and pyopencl")

# The programs under test crash on purpose, so they get a sanitizer's run time and not its checks.
add_executable(scenarios
  programs/basics.cpp programs/captures.cpp programs/faults.cpp programs/hangs.cpp programs/main.cpp
  programs/checks.cpp programs/lifetimes.cpp)
target_compile_options(scenarios PRIVATE -g -O1)
target_link_libraries(scenarios PRIVATE OpenCL::OpenCL Threads::Threads)

if(KAUTOPSY_SANITIZE)
  target_link_options(scenarios PRIVATE -fsanitize=${KAUTOPSY_SANITIZE})
endif()

add_executable(stepper programs/stepper.cpp)
target_link_libraries(stepper PRIVATE OpenCL::OpenCL)
if(KAUTOPSY_SANITIZE)
  target_link_options(stepper PRIVATE -fsanitize=${KAUTOPSY_SANITIZE})
endif()

add_executable(c_api programs/c_api.cpp)
target_compile_options(c_api PRIVATE -g -O1)
kautopsy_sanitize(c_api)
target_link_libraries(c_api PRIVATE kautopsy_library OpenCL::OpenCL Threads::Threads)

add_executable(declared_memory programs/declared_memory.cpp)
target_compile_options(declared_memory PRIVATE -g -O1)
kautopsy_sanitize(declared_memory)
target_link_libraries(declared_memory PRIVATE kautopsy_library OpenCL::OpenCL)

if(KAUTOPSY_HAS_CUDA)
  add_subdirectory(programs/cuda)
endif()

add_library(faulting_layer MODULE programs/faulting_layer.cpp)
target_include_directories(faulting_layer SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})

add_library(read_everything STATIC fuzz/read_everything.cpp)
kautopsy_sanitize(read_everything)
target_link_libraries(read_everything PUBLIC kautopsy_report)

# Those of the instrumenter are apart, so that the others need not load LLVM.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/(proof|signature|twin)_test.cpp$")
add_executable(unit_tests ${unit_sources})
kautopsy_sanitize(unit_tests)
target_compile_definitions(unit_tests PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
target_link_libraries(unit_tests PRIVATE read_everything kautopsy_numeric kautopsy_opencl_terms GTest::gtest_main rapidcheck)
target_link_libraries(unit_tests PRIVATE kautopsy_nonfinite kautopsy_scan_plan kautopsy_simulator)
# The kernel reads numbers of any type as words, and has a namespace full of short names.
set_source_files_properties(unit/cuda_scan_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_OPTIONS -fno-strict-aliasing)
add_test(NAME unit COMMAND unit_tests)
set_tests_properties(unit PROPERTIES ENVIRONMENT "RC_PARAMS=seed=20261225 max_success=200")

add_executable(signature_tests unit/proof_test.cpp unit/signature_test.cpp unit/twin_test.cpp)
kautopsy_sanitize(signature_tests)
target_link_libraries(signature_tests PRIVATE kautopsy_instrument GTest::gtest_main)
add_test(NAME signatures COMMAND signature_tests)

# Apart, since the probe records its process and takes its signals.
file(GLOB probe_sources CONFIGURE_DEPENDS unit/probe/*_test.cpp)
add_executable(probe_tests ${probe_sources})
kautopsy_sanitize(probe_tests)
target_include_directories(probe_tests PRIVATE $<TARGET_PROPERTY:kautopsy_probe_record,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(probe_tests PRIVATE kautopsy_probe kautopsy_analysis GTest::gtest_main)
add_test(NAME probe COMMAND probe_tests)

# Compiled in every build, so that it is linted and cannot rot.
foreach(fuzzer fuzz_readers fuzz_importers)
  add_library(${fuzzer}_entry OBJECT fuzz/${fuzzer}.cpp)
  kautopsy_sanitize(${fuzzer}_entry)
  target_link_libraries(${fuzzer}_entry PUBLIC read_everything kautopsy_importers)
  if(KAUTOPSY_FUZZ)
    add_executable(${fuzzer})
    kautopsy_sanitize(${fuzzer})
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    target_link_libraries(${fuzzer} PRIVATE ${fuzzer}_entry)
  endif()
endforeach()

# A sanitized library loads only into programs that have the sanitizer's run time.
if(KAUTOPSY_SANITIZE STREQUAL thread)
  # Its allocator maps so much that wild addresses do not fault, which leaves the tests about threads.
  # It also ends a child that starts a thread, if its parent had several when it forked.
  set(selection -k "system and (do_not_race or threads_get or first_failed or user_events or forked or named_ended or cancelled) and not forked_during")
elseif(KAUTOPSY_SANITIZE)
  set(selection -m "not foreign" -k "system")
endif()
# Three workers keep two cores busy, since many tests wait for a timeout.
add_test(NAME end_to_end
         COMMAND ${KAUTOPSY_TEST_PYTHON} -m pytest -q -n 3 --durations 20 --build=${PROJECT_BINARY_DIR}
                 ${selection} ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
set_tests_properties(end_to_end PROPERTIES TIMEOUT 4200)
