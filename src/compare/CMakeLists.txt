kautopsy_folder(kautopsy_compare STATIC)
target_link_libraries(kautopsy_compare PUBLIC kautopsy_analysis kautopsy_numeric PRIVATE Threads::Threads dependency::yaml)
