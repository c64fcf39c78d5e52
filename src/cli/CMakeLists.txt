file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kautopsy ${sources})
kautopsy_part(kautopsy)
target_compile_definitions(kautopsy PRIVATE KAUTOPSY_PRIVATE_DIR="${KAUTOPSY_PRIVATE_DIR}"
                                            KAUTOPSY_LLVM_RELEASE="${KAUTOPSY_LLVM_RELEASE}")
target_link_libraries(kautopsy PRIVATE kautopsy_page kautopsy_importers dependency::cli11 ${CMAKE_DL_LIBS})
set_target_properties(kautopsy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(kautopsy kautopsy_opencl_layer kautopsy_opencl_helper kautopsy_opencl_front)
install(TARGETS kautopsy DESTINATION bin)
# For build systems, which want a compiler's name to be one word.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(CREATE_LINK kautopsy ${PROJECT_BINARY_DIR}/bin/kautopsy-nvcc SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/bin/kautopsy-nvcc DESTINATION bin)

# kautopsy_printed(FLAG PATH) installs what the command prints for that flag.
function(kautopsy_printed flag path)
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  add_custom_command(TARGET kautopsy POST_BUILD COMMAND kautopsy ${flag} > ${PROJECT_BINARY_DIR}/${path})
  install(FILES ${PROJECT_BINARY_DIR}/${path} DESTINATION ${folder})
endfunction()

if(NOT KAUTOPSY_SANITIZE)
  kautopsy_printed(--manual share/man/man1/kautopsy.1)
  kautopsy_printed(--bash-completion share/bash-completion/completions/kautopsy)
endif()
