# The package finds the libraries two folders above its own, here as in an installation.
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} hblsim/*.py hblsim/py.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${file} COPYONLY)
endforeach()
