kautopsy_folder(kautopsy_importers STATIC formats msprobe ascend)
target_link_libraries(kautopsy_importers PUBLIC kautopsy_nonfinite kautopsy_store PRIVATE kautopsy_numeric dependency::minizip dependency::pcre2 dependency::zlib)
