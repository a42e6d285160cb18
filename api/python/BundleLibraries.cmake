# Runs when the wheel is installed into its staging folder. It copies in the libraries that
# `binaries` need, but for the C and C++ runtimes, each with its licence.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
list(FILTER libraries EXCLUDE REGEX "/libtonnage[^/]*$")

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} library)
  file(INSTALL ${library} DESTINATION ${CMAKE_INSTALL_PREFIX}/${library_folder} RENAME ${name})

  cmake_path(GET library FILENAME real_name)
  execute_process(COMMAND dpkg-query --search "*/${real_name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${CMAKE_INSTALL_PREFIX}/licenses
      RENAME ${package}.txt)
  endif()
endforeach()
