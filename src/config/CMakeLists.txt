kautopsy_folder(kautopsy_config STATIC)
target_link_libraries(kautopsy_config PUBLIC kautopsy_model PRIVATE PkgConfig::pcre2)
