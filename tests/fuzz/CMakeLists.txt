# The sources are in every build, so that they keep compiling. scripts/fuzz links them.
set(command ${PROJECT_SOURCE_DIR}/tools/tonnage)
add_library(fuzz_targets OBJECT mutators.cpp targets.cpp)
target_include_directories(fuzz_targets PRIVATE ${command})
target_include_directories(fuzz_targets SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(fuzz_targets PRIVATE tonnage_formats)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer ${command}/data/elements.cpp ${command}/data/image.cpp
    ${command}/data/image_file.cpp ${command}/data/npy.cpp ${command}/files.cpp
    ${command}/terminal.cpp)
  target_include_directories(fuzzer PRIVATE ${command})
  target_link_libraries(fuzzer PRIVATE fuzz_targets ${STB_LIBRARY})
  tonnage_link_layers(fuzzer formats)
  add_dependencies(fuzzer tonnage_opencl_plugin)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
