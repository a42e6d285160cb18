file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tonnage_runtime STATIC ${sources})
# The public API gives the error and report types. Graphs, in api/src, are out of reach.
target_include_directories(tonnage_runtime PUBLIC include ${PROJECT_SOURCE_DIR}/api/include)
target_link_libraries(tonnage_runtime PUBLIC tonnage fmt::fmt Threads::Threads
  PRIVATE ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
