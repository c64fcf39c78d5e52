kautopsy_folder(kautopsy_base STATIC)
target_compile_definitions(kautopsy_base PUBLIC KAUTOPSY_VERSION="${PROJECT_VERSION}")
target_link_libraries(kautopsy_base PUBLIC dependency::fmt PRIVATE dependency::rapidjson)
