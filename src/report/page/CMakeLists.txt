file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kautopsy_page STATIC ${sources})
kautopsy_sanitize(kautopsy_page)
target_link_libraries(kautopsy_page PUBLIC kautopsy_report PRIVATE kautopsy_numeric dependency::nlohmann_json dependency::zlib)

set(styles theme layout verdict explore)
list(TRANSFORM styles REPLACE "(.+)" "web/\\1.css")
# They share one scope, and each may use those before it as it loads.
set(scripts dom format launches view theme search source facts charts pictures tensors verdict navigation timeline
            trends health tree list inspector about keys main)
list(TRANSFORM scripts REPLACE "(.+)" "web/\\1.js")
kautopsy_embed(kautopsy_page page_html web/page.html)
kautopsy_embed(kautopsy_page page_style ${styles})
kautopsy_embed(kautopsy_page page_script ${scripts})
kautopsy_embed(kautopsy_page page_library ${CHART_JS})
kautopsy_embed(kautopsy_page page_licence ${CHART_JS_LICENCE})
