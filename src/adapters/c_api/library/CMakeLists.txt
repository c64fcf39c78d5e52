# libkautopsy.so links to no other part. It loads the probe once there is something to record.
add_library(kautopsy_library SHARED call_scope.cpp errors.cpp functions.cpp loader.cpp subscribers.cpp)
kautopsy_part(kautopsy_library)
# Its users see only the public header.
set_property(TARGET kautopsy_library PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(kautopsy_library
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE $<TARGET_PROPERTY:kautopsy_c_api,INTERFACE_INCLUDE_DIRECTORIES>
          $<TARGET_PROPERTY:kautopsy_probe_headers,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(kautopsy_library PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The probe keeps pointers into it, so it stays loaded.
target_link_options(kautopsy_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                             LINKER:-z,nodelete)
set_target_properties(kautopsy_library PROPERTIES
  OUTPUT_NAME kautopsy EXPORT_NAME kautopsy SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# On a thread whose stack is too small, they must fault at its end and not write beyond it.
foreach(part library c_api probe store numeric config model base)
  target_compile_options(kautopsy_${part} PRIVATE -fstack-clash-protection)
endforeach()
add_dependencies(kautopsy_library kautopsy_probe)
install(TARGETS kautopsy_library EXPORT kautopsy DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/kautopsy DESTINATION include)
