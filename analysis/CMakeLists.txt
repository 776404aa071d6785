find_package(nlohmann_json REQUIRED)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(hblsim_analysis STATIC ${sources})
hblsim_publish_headers(hblsim_analysis)
target_link_libraries(hblsim_analysis PUBLIC hblsim_sim PRIVATE nlohmann_json::nlohmann_json)
# It runs once a command, and its templates are slow to optimise.
set_source_files_properties(compare.cpp PROPERTIES COMPILE_OPTIONS -O0)

set(page ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(html.cpp PROPERTIES
  COMPILE_DEFINITIONS "HBLSIM_PAGE_DIR=\"${page}\";HBLSIM_CHART_JS=\"${CHART_JS}\""
  OBJECT_DEPENDS "${page}/page.html;${page}/page.js;${page}/page_fabric.js;${CHART_JS}")
