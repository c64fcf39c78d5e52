add_library(kautopsy_store STATIC
  blobs.cpp capture_file.cpp catalog.cpp control_channel.cpp counters.cpp files.cpp journal.cpp program_cache.cpp
  run_directory.cpp segment.cpp tensor_folder.cpp tensor_pack.cpp answer_cache.cpp earlier_records.cpp)
kautopsy_part(kautopsy_store)
target_link_libraries(kautopsy_store PUBLIC kautopsy_config kautopsy_twin dependency::protozero
                      PRIVATE dependency::xxhash dependency::zstd)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(kautopsy_store PRIVATE wide_hash.cpp)
  set_source_files_properties(wide_hash.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-O3" SKIP_UNITY_BUILD_INCLUSION ON)
endif()
