file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tonnage SHARED ${sources})
add_library(tonnage::tonnage ALIAS tonnage)
target_compile_features(tonnage PUBLIC cxx_std_20)
target_include_directories(tonnage
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src)
target_include_directories(tonnage SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tonnage PRIVATE
  fmt::fmt pugixml::pugixml nlohmann_json::nlohmann_json ${XXHASH_LIBRARY} Threads::Threads
  ${CMAKE_DL_LIBS})

# What a plugin builds on: the public API and the graph.
add_library(tonnage_plugin_api INTERFACE)
target_include_directories(tonnage_plugin_api INTERFACE src)
target_link_libraries(tonnage_plugin_api INTERFACE tonnage fmt::fmt)

set_source_files_properties(src/core/core.cpp PROPERTIES
  COMPILE_DEFINITIONS TONNAGE_VERSION="${PROJECT_VERSION}")
