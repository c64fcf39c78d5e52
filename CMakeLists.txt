cmake_minimum_required(VERSION 3.25)
project(kautopsy VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Names the kernel that broke an accelerator program")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(KAUTOPSY_CHECK "Build the instrumenter, if Clang is there" ON)
option(KAUTOPSY_PORTABLE "Link the C++ library, fmt and Clang statically, as scripts/package.sh does" OFF)
option(KAUTOPSY_TESTS "Build the tests and benchmarks" OFF)
option(KAUTOPSY_WERROR "Treat warnings as errors" OFF)
option(KAUTOPSY_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
set(KAUTOPSY_SANITIZE "" CACHE STRING "Value for -fsanitize=")

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

# Otherwise CMake pads the path with empty entries, which mean the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
foreach(part base model config nonfinite twin numeric store simulator probe adapters/c_api adapters/opencl adapters/torch
             adapters/cuda adapters/cudart instrument importers analysis compare report cli)
  add_subdirectory(src/${part})
endforeach()
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
add_subdirectory(examples)

if(KAUTOPSY_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

include(cmake/Packaging.cmake)
