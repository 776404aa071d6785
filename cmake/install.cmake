# The installed tree; see docs/guides/install.md. Its parts find each other by relative paths, so
# the folders' names are fixed.
set(CMAKE_INSTALL_MESSAGE LAZY)
set(private lib/hblsim)
set(headers include/hblsim)
set(data share/hblsim)
set(manual share/doc/hblsim)

# ---- Programs, and what they load.
install(TARGETS hblsim hbl_perf_launcher DESTINATION bin)
set(archives hblsim_sim hblsim_testbench hblsim_rtl hblsim_rtl_blocks hblsim_verilated)
set_target_properties(${archives}
                      PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
install(TARGETS hbl_perf hbl hblsim_preload hblsim_api hblsim_bridge ${archives}
        DESTINATION ${private})
install(DIRECTORY python/hblsim DESTINATION ${private}/python PATTERN __pycache__ EXCLUDE)
get_target_property(links hbl HBLSIM_PLUGIN_LINKS)
install(FILES ${links} DESTINATION ${private})
install(TARGETS hbl_shipping ibverbshl DESTINATION ${private}/shipping/build/lib)
get_target_property(links hbl_shipping HBLSIM_PLUGIN_LINKS)
install(FILES ${links} DESTINATION ${private}/shipping/build/lib)
install(DIRECTORY ${PROJECT_BINARY_DIR}/shipping/build/include DESTINATION ${private}/shipping/build)
# Only if they have been built, which takes a while.
get_target_property(counting rtl_coverage MANUALLY_ADDED_DEPENDENCIES)
foreach(plugin IN LISTS counting)
  install(TARGETS ${plugin} DESTINATION ${private} OPTIONAL)
endforeach()

# ---- For other projects.
install(DIRECTORY formats congestion compat/ provider/include/ DESTINATION ${headers}
        FILES_MATCHING PATTERN *.h PATTERN rtl EXCLUDE)
install(DIRECTORY api/include/ DESTINATION ${headers})
install(SCRIPT cmake/package/public_headers.cmake)
install(DIRECTORY rtl_model/plugin rtl_model/rtl compat/rtl DESTINATION ${data})
install(FILES ${PROJECT_BINARY_DIR}/include/rtl/hbl.svh rtl_model/vectors/vector_bench.sv
        DESTINATION ${data}/rtl)

include(CMakePackageConfigHelpers)
# Writes the files for find_package and pkg-config under `root`. The other arguments say where
# things are, from there.
function(hblsim_write_package root)
  set(lib ${root}/lib)
  cmake_parse_arguments(arg "" "LIBRARIES;CARD;PROVIDER_HEADERS;SHIPPING;RTL_KIT" "CARD_HEADERS;RTL" ${ARGN})
  get_target_property(systemc_definitions PkgConfig::SystemC INTERFACE_COMPILE_DEFINITIONS)
  configure_file(cmake/package/hblsimConfig.cmake.in ${lib}/cmake/hblsim/hblsimConfig.cmake @ONLY)
  configure_file(cmake/package/run_test.cmake ${lib}/cmake/hblsim/run_test.cmake COPYONLY)
  write_basic_package_version_file(${lib}/cmake/hblsim/hblsimConfigVersion.cmake
                                   COMPATIBILITY AnyNewerVersion)
  configure_file(cmake/package/HblsimRtlConfig.cmake ${lib}/cmake/HblsimRtl/HblsimRtlConfig.cmake
                 COPYONLY)
  foreach(module hblsim hblsim-provider)
    configure_file(cmake/package/${module}.pc.in ${root}/share/pkgconfig/${module}.pc @ONLY)
  endforeach()
endfunction()

hblsim_write_package(${PROJECT_BINARY_DIR} LIBRARIES lib CARD lib PROVIDER_HEADERS include
                     SHIPPING shipping
                     CARD_HEADERS layers/hblsim_sim layers/hblsim_testbench layers/hblsim_formats
                                  layers/hblsim_congestion layers/hblsim_rtl
                                  ${PROJECT_SOURCE_DIR}/compat
                     RTL_KIT ${PROJECT_SOURCE_DIR}/rtl_model/plugin RTL ${HBLSIM_RTL_PATH})
hblsim_write_package(${PROJECT_BINARY_DIR}/to_install LIBRARIES ${private} CARD ${private}
                     PROVIDER_HEADERS ${headers} SHIPPING ${private}/shipping CARD_HEADERS ${headers}
                     RTL_KIT ${data}/plugin RTL ${data}/rtl)
install(DIRECTORY ${PROJECT_BINARY_DIR}/to_install/ DESTINATION .)

# ---- To read. Man pages and completion both come from --help.
set(man ${PROJECT_BINARY_DIR}/share/man)
set(make_pages ${PROJECT_SOURCE_DIR}/cmake/manuals/man_pages.sh)
add_custom_command(OUTPUT ${man}/man1/hblsim.1.gz
  COMMAND ${make_pages} ${man}/man1 $<TARGET_FILE:hblsim> $<TARGET_FILE:hbl_perf>
  DEPENDS hblsim hbl_perf ${make_pages} cmake/manuals/help_to_man.awk cmake/manuals/hblsim.man
          cmake/manuals/hbl_perf.man
  COMMENT "Writing the man pages" VERBATIM)
install(DIRECTORY ${man} DESTINATION share)
foreach(program hblsim hbl_perf)
  install(FILES cmake/manuals/completion.bash DESTINATION share/bash-completion/completions
          RENAME ${program})
endforeach()
install(FILES README.md LICENSE NOTICE DESTINATION ${manual})
install(DIRECTORY docs waves DESTINATION ${manual} REGEX "(\\.cpp|\\.h|CMakeLists\\.txt)$" EXCLUDE)
install(DIRECTORY examples DESTINATION ${manual})
install(DIRECTORY hbl_perf/lib DESTINATION ${manual}/hbl_perf PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY rtl_model/example/ DESTINATION ${manual}/examples/rtl)

# All that `cmake --install` needs.
add_custom_target(product ALL DEPENDS ${man}/man1/hblsim.1.gz)
add_dependencies(product hblsim_api hblsim_bridge)
