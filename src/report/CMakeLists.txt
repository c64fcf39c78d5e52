kautopsy_folder(kautopsy_report STATIC text json export)
target_link_libraries(kautopsy_report PUBLIC kautopsy_compare kautopsy_nonfinite PRIVATE dependency::nlohmann_json)
add_subdirectory(page)
