kautopsy_folder(kautopsy_config STATIC)
target_link_libraries(kautopsy_config PUBLIC kautopsy_model PRIVATE dependency::pcre2)
