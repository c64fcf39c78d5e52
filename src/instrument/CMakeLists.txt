if(NOT KAUTOPSY_HAS_CLANG)
  return()
endif()

kautopsy_folder(kautopsy_instrument STATIC front ir signature prove checks emit cuda)
get_target_property(sources kautopsy_instrument SOURCES)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
set_target_properties(kautopsy_instrument PROPERTIES SOURCES "${sources}")
# So that it works wherever it is copied.
kautopsy_embed(kautopsy_instrument opencl_c_base ${CLANG_OPENCL_HEADERS}/opencl-c-base.h)
kautopsy_embed(kautopsy_instrument opencl_c ${CLANG_OPENCL_HEADERS}/opencl-c.h)
target_link_libraries(kautopsy_instrument PUBLIC kautopsy_store PRIVATE kautopsy_simulator dependency::clang dependency::spirv)
# LLVM's headers cost more than our code does, so they are read once, and Clang's only where they are needed.
set_target_properties(kautopsy_instrument PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_UNITY_BUILD_BATCH_SIZE STREQUAL 0)
  set_target_properties(kautopsy_instrument PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    if(source MATCHES "/(checks|cuda|emit|prove)/[^/]*$")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${CMAKE_MATCH_1})
    elseif(NOT source MATCHES /clang_compiler.cpp$)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP rest)
    endif()
  endforeach()
endif()
# Its time goes into LLVM's libraries, so more would only slow the build.
target_compile_options(kautopsy_instrument PRIVATE -O1)

# Every twin starts with this.
set(support_source "")
foreach(part support detectors races nonfinite votes)
  file(READ emit/${part}.cl text)
  string(APPEND support_source "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS emit/${part}.cl)
endforeach()
file(CONFIGURE OUTPUT support_source.h @ONLY
     CONTENT "#pragma once\nconstexpr const char* support_source = R\"cl(@support_source@)cl\";\n")
target_include_directories(kautopsy_instrument PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(kautopsy_instrumenter main.cpp)
kautopsy_sanitize(kautopsy_instrumenter)
kautopsy_install_private(kautopsy_instrumenter)
set_target_properties(kautopsy_instrumenter PROPERTIES OUTPUT_NAME kautopsy-instrument)
target_link_libraries(kautopsy_instrumenter PRIVATE kautopsy_instrument)
# Cached answers are filed under it.
target_link_options(kautopsy_instrumenter PRIVATE LINKER:--build-id)
add_dependencies(kautopsy_opencl_layer kautopsy_instrumenter)
