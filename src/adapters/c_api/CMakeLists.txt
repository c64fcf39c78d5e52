# The C API's work is done in the probe's library. libkautopsy.so loads that, and calls it through entry.h.
kautopsy_folder(kautopsy_c_api OBJECT)
kautopsy_hot(kautopsy_c_api)
target_include_directories(kautopsy_c_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kautopsy_c_api PRIVATE kautopsy_probe_headers)
target_link_libraries(kautopsy_probe PRIVATE kautopsy_c_api)

add_subdirectory(library)
