# The installed tree finds its own parts by relative paths, so it can be moved.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tonnage_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set_target_properties(tonnage tonnage_opencl_plugin PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS tonnage EXPORT TonnageTargets LIBRARY NAMELINK_SKIP)
install(TARGETS tonnage_opencl_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(TARGETS tonnage_command)
install(FILES plugin/plugins.xml DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)
  return()
endif()

install(TARGETS tonnage LIBRARY NAMELINK_ONLY)
install(DIRECTORY api/include/ TYPE INCLUDE)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/tonnage
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tonnage)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tonnage)
install(EXPORT TonnageTargets NAMESPACE tonnage:: FILE TonnageConfig.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(TonnageConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TonnageConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tonnage.pc.in tonnage.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tonnage.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME tonnage)
set(CPACK_PACKAGE_CONTACT "The Tonnage project")
set(CPACK_PACKAGE_DESCRIPTION "Runs OpenVINO IR and ONNX models on any OpenCL device. This package has
the tonnage command, the libraries and the C++ headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ocl-icd-libopencl1 | libopencl1, pocl-opencl-icd | opencl-icd")
include(CPack)
