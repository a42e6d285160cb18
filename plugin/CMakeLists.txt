include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.cl)
add_library(tonnage_opencl_plugin SHARED ${sources})
tonnage_embed(tonnage_opencl_plugin tonnage::plugin KernelFile ${kernels})
file(GLOB tunings CONFIGURE_DEPENDS tuning/*.json)
tonnage_embed(tonnage_opencl_plugin tonnage::plugin TuningFile ${tunings})
target_include_directories(tonnage_opencl_plugin PUBLIC src ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(tonnage_opencl_plugin PUBLIC tonnage_plugin_api
  PRIVATE tonnage_runtime nlohmann_json::nlohmann_json ${XXHASH_LIBRARY})
configure_file(plugins.xml ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/plugins.xml COPYONLY)
