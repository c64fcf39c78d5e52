kautopsy_folder(kautopsy_probe SHARED process record memory faults inspect check)
kautopsy_injected(kautopsy_probe)
set_target_properties(kautopsy_probe PROPERTIES OUTPUT_NAME kautopsy-probe)
# libunwind also defines the C++ exception entry points. libgcc_s must come first, or they would mix.
target_link_libraries(kautopsy_probe
  PUBLIC kautopsy_numeric kautopsy_store
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS} -Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state PkgConfig::libunwind)

# The C API's work is done inside the probe. libkautopsy.so calls it through entry.h.
set(c_api ${PROJECT_SOURCE_DIR}/src/adapters/c_api)
file(GLOB c_api_sources CONFIGURE_DEPENDS ${c_api}/*.cpp)
target_sources(kautopsy_probe PRIVATE ${c_api_sources})
file(CREATE_LINK ${c_api} ${PROJECT_BINARY_DIR}/include/probe/c_api SYMBOLIC)
target_include_directories(kautopsy_probe PRIVATE ${PROJECT_SOURCE_DIR}/include)
