# Runs at build time, after Verilator: joins its sources into one, which compiles several times
# faster, and adds the table of the ports that the model's header declares.
# Takes FOLDER, MODEL (the class), ENTRY (the symbol to export) and OUTPUT.
file(GLOB sources ${FOLDER}/*.cpp)
set(text "#include \"glue.h\"\n")
foreach(source IN LISTS sources)
  string(APPEND text "#include \"${source}\"\n")
endforeach()

set(port_pattern "VL_(IN|OUT)(8|16|64|W)?\\(&([A-Za-z0-9_]+),([0-9]+),([0-9]+)")
file(READ ${FOLDER}/${MODEL}.h header)
string(REGEX MATCHALL "${port_pattern}" ports "${header}")
foreach(port IN LISTS ports)
  string(REGEX MATCH "${port_pattern}" port "${port}")
  math(EXPR width "${CMAKE_MATCH_4} - ${CMAKE_MATCH_5} + 1")
  string(COMPARE EQUAL ${CMAKE_MATCH_1} IN is_input)
  string(APPEND table "    {\"${CMAKE_MATCH_3}\", ${width}, ${is_input}},\n")
  string(APPEND storage "    &model.${CMAKE_MATCH_3},\n")
endforeach()

file(WRITE ${OUTPUT} "${text}
static const hblsim_rtl_port kPorts[] = {\n${table}};
static std::vector<void*> list_storage(${MODEL}& model) { return {\n${storage}}; }

extern \"C\" [[gnu::visibility(\"default\")]] const hblsim_rtl_plugin* ${ENTRY}() {
  static const auto plugin = hblsim::rtl::Glue<${MODEL}, list_storage>::plugin(kPorts);
  return &plugin;
}
")

# Verilator's own list of the files that it read, as the dependencies of OUTPUT.
file(READ ${FOLDER}/${MODEL}__ver.d rule)
string(REGEX REPLACE "^[^:]*:" "" inputs "${rule}")
file(WRITE ${OUTPUT}.d "${OUTPUT}:${inputs}")
