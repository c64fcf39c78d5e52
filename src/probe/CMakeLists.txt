# All that adapters see.
add_library(kautopsy_probe_headers INTERFACE)
kautopsy_publish(kautopsy_probe_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include probe)
target_link_libraries(kautopsy_probe_headers INTERFACE kautopsy_nonfinite kautopsy_numeric kautopsy_store)

# libunwind also defines the C++ exception entry points. libgcc_s must come first, or they would mix.
set(system_libraries
    Threads::Threads ${CMAKE_DL_LIBS} -Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state dependency::libunwind)

add_library(kautopsy_probe SHARED attach.cpp)
kautopsy_sanitize(kautopsy_probe)
kautopsy_injected(kautopsy_probe)
set_target_properties(kautopsy_probe PROPERTIES OUTPUT_NAME kautopsy-probe)
target_link_libraries(kautopsy_probe PUBLIC kautopsy_probe_headers PRIVATE ${system_libraries})

# probe_room(NAME ROOM...) adds a folder to the probe. It may use those rooms and no others.
function(probe_room name)
  set(target kautopsy_probe_${name})
  list(TRANSFORM ARGN PREPEND kautopsy_probe_ OUTPUT_VARIABLE beneath)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(${target} OBJECT ${sources})
  kautopsy_publish(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/${name} probe/${name})
  kautopsy_sanitize(${target})
  kautopsy_hot(${target})
  target_link_libraries(${target} PUBLIC kautopsy_probe_headers PRIVATE ${beneath})
  target_link_libraries(kautopsy_probe PRIVATE ${target})
  if(KAUTOPSY_TESTS AND NOT KAUTOPSY_SANITIZE)
    # include/ declares the functions of every room, so only the linker can tell a call that goes upwards.
    add_library(${target}_alone MODULE $<TARGET_OBJECTS:${target}>)
    target_link_libraries(${target}_alone PRIVATE kautopsy_probe_headers ${beneath} ${system_libraries})
    target_link_options(${target}_alone PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# On a thread of the C API whose stack is too small, it must fault at its end and not write beyond it.
add_compile_options(-fstack-clash-protection)
probe_room(process)
target_link_libraries(kautopsy_probe_process PRIVATE dependency::libunwind)
probe_room(record process)
probe_room(audit process record)
probe_room(programs process record)
probe_room(memory process record)
probe_room(faults process record memory)
probe_room(inspect process record memory)
probe_room(check process record memory programs)
