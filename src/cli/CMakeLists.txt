add_executable(kautopsy
  adapters.cpp child.cpp control.cpp doctor.cpp env.cpp export.cpp export_target.cpp
  main.cpp places.cpp replay.cpp run.cpp settings.cpp show.cpp
  supervisor.cpp)
kautopsy_part(kautopsy)
target_compile_definitions(kautopsy PRIVATE KAUTOPSY_PRIVATE_DIR="${KAUTOPSY_PRIVATE_DIR}")
target_link_libraries(kautopsy PRIVATE kautopsy_report CLI11::CLI11)
set_target_properties(kautopsy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_sources(kautopsy PRIVATE import.cpp opened_run.cpp ci_files.cpp)
target_link_libraries(kautopsy PRIVATE kautopsy_importers)
target_sources(kautopsy PRIVATE opencl_loader.cpp)
target_link_libraries(kautopsy PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(kautopsy kautopsy_opencl_layer kautopsy_opencl_helper kautopsy_opencl_front)
install(TARGETS kautopsy DESTINATION bin)
target_sources(kautopsy PRIVATE compare.cpp)
target_sources(kautopsy PRIVATE captures.cpp export_reproducer.cpp export_trace.cpp report.cpp compared_runs.cpp)
target_link_libraries(kautopsy PRIVATE kautopsy_page)
