# The build tree has the layout of an installation, so one relative path serves both.
set(KAUTOPSY_PRIVATE_DIR lib/kautopsy)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in plain std::string assignments.
  add_compile_options(-Wno-restrict)
endif()
if(KAUTOPSY_WERROR)
  add_compile_options(-Werror)
endif()

if(KAUTOPSY_PORTABLE)
  add_compile_options(-ffunction-sections -fdata-sections)
  add_link_options($<$<LINK_LANGUAGE:CXX>:-static-libstdc++> LINKER:--gc-sections)
  # Before glibc 2.34 these are libraries of their own.
  link_libraries(pthread dl rt)
endif()

function(kautopsy_sanitize target)
  if(KAUTOPSY_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${KAUTOPSY_SANITIZE} -fno-sanitize-recover=all
                                             -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${KAUTOPSY_SANITIZE})
  endif()
  if(KAUTOPSY_FUZZ)
    target_compile_options(${target} PRIVATE -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/ignored.txt)
  endif()
endfunction()

# Lets the target, and those that link it, include the headers of a folder as "NAME/header.h".
# There is no include path to src/ as a whole, so a part cannot even include one that it may not use.
function(kautopsy_publish target scope folder name)
  string(MAKE_C_IDENTIFIER ${name} root)
  set(root ${PROJECT_BINARY_DIR}/include/${root})
  get_filename_component(parent ${root}/${name} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${folder} ${root}/${name} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# A part publishes the current folder under that folder's name.
function(kautopsy_part target)
  get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  kautopsy_publish(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${name})
  kautopsy_sanitize(${target})
endfunction()

# kautopsy_folder(TARGET KIND [SUBFOLDER...]) makes the current folder a library of that kind, and a part.
function(kautopsy_folder target kind)
  set(patterns . ${ARGN})
  list(TRANSFORM patterns APPEND /*.cpp)
  list(TRANSFORM patterns REPLACE "^\\./" "")
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${target} ${kind} ${sources})
  kautopsy_part(${target})
endfunction()

function(kautopsy_install_private target)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KAUTOPSY_PRIVATE_DIR}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${KAUTOPSY_PRIVATE_DIR})
  install(TARGETS ${target} DESTINATION ${KAUTOPSY_PRIVATE_DIR})
endfunction()

# For code that runs at every launch of the user's.
function(kautopsy_hot target)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt $<$<CONFIG:Release>:-O3>)
endfunction()

# For a library that is loaded into the user's process: it shows only what exports.map lists,
# and stays loaded, since its threads and signal handlers outlive any dlclose.
function(kautopsy_injected target)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
                                        LINKER:-Bsymbolic)
  if(NOT KAUTOPSY_FUZZ)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  kautopsy_hot(${target})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  kautopsy_install_private(${target})
endfunction()

# kautopsy_embed(TARGET NAME FILE...) gives the target "embedded/NAME.h", in which embedded::NAME is the text of
# the files. It is written while configuring, since the linter builds nothing.
function(kautopsy_embed target name)
  set(text "")
  foreach(path ${ARGN})
    file(READ ${path} part)
    string(APPEND text "${part}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT generated/embedded/${name}.h @ONLY CONTENT
       "#pragma once\nnamespace embedded {\nconstexpr const char* @name@ = R\"embedded(@text@)embedded\";\n}\n")
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
