add_library(kautopsy_core STATIC config.cpp dtype.cpp environment.cpp job.cpp printable.cpp)
kautopsy_part(kautopsy_core)
target_compile_definitions(kautopsy_core PUBLIC KAUTOPSY_VERSION="${PROJECT_VERSION}")
target_link_libraries(kautopsy_core PUBLIC fmt::fmt)
