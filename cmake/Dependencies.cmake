# All of these are searched for in CMAKE_PREFIX_PATH, and then in the system's folders.
find_package(Threads REQUIRED)
find_package(OpenCL REQUIRED)

# kautopsy_dependency(NAME HEADER [LIBRARY]) defines the target dependency::NAME. Few of these projects install a CMake
# package on every system, and a header and a library are all that is needed.
function(kautopsy_dependency name header)
  add_library(dependency::${name} INTERFACE IMPORTED)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES minizip REQUIRED)
  target_include_directories(dependency::${name} INTERFACE ${${name}_INCLUDE_DIR})
  if(ARGN)
    find_library(${name}_LIBRARY ${ARGN} REQUIRED)
    target_link_libraries(dependency::${name} INTERFACE ${${name}_LIBRARY})
  endif()
endfunction()

kautopsy_dependency(cli11 CLI/CLI.hpp)
# Only Highway's headers: its library calibrates a timer for milliseconds when it is loaded.
kautopsy_dependency(highway hwy/highway.h)
kautopsy_dependency(libdw elfutils/libdwfl.h dw)
kautopsy_dependency(libelf libelf.h elf)
kautopsy_dependency(libunwind libunwind.h unwind)
kautopsy_dependency(minizip unzip.h minizip)
kautopsy_dependency(nlohmann_json nlohmann/json.hpp)
kautopsy_dependency(pcre2 pcre2.h pcre2-8)
kautopsy_dependency(protozero protozero/pbf_reader.hpp)
kautopsy_dependency(rapidjson rapidjson/document.h)
kautopsy_dependency(xxhash xxhash.h xxhash)
kautopsy_dependency(yaml yaml.h yaml)
kautopsy_dependency(zlib zlib.h z)
kautopsy_dependency(zstd zstd.h zstd)
target_link_libraries(dependency::libdw INTERFACE dependency::libelf)
target_link_libraries(dependency::minizip INTERFACE dependency::zlib)
if(KAUTOPSY_PORTABLE)
  kautopsy_dependency(fmt fmt/format.h)
  target_compile_definitions(dependency::fmt INTERFACE FMT_HEADER_ONLY)
else()
  kautopsy_dependency(fmt fmt/format.h fmt)
endif()

# Release 3, as a system's package or as npm's.
set(chart_folders share/javascript/chart.js lib/node_modules/chart.js/dist node_modules/chart.js/dist)
find_file(CHART_JS chart.min.js PATH_SUFFIXES ${chart_folders} REQUIRED)
get_filename_component(chart_folder ${CHART_JS} DIRECTORY)
find_file(CHART_JS_LICENCE NAMES LICENSE.md copyright PATHS ${chart_folder}/.. ${chart_folder}/../../doc/libjs-chart.js
          NO_DEFAULT_PATH REQUIRED)

# --cuda is built only where NVIDIA's headers are: a toolkit's, or those of the Python package nvidia-cuda-runtime.
find_path(CUDA_HEADERS cudaTypedefs.h HINTS ENV CUDA_PATH PATHS /usr/local/cuda
          PATH_SUFFIXES nvidia/cu13/include include)
set(KAUTOPSY_HAS_CUDA OFF)
if(CUDA_HEADERS AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  file(STRINGS ${CUDA_HEADERS}/cuda.h cuda_version REGEX "^#define CUDA_VERSION 13[0-9][0-9][0-9]$")
  if(cuda_version)
    set(KAUTOPSY_HAS_CUDA ON)
  endif()
endif()

include(cmake/Clang.cmake)
