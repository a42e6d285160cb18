add_library(impostor SHARED impostor.cpp)
target_link_libraries(impostor PRIVATE ${CMAKE_DL_LIBS})

# Under the real library's name, in a folder that only its tests put on the search path.
add_library(mock_nvml SHARED mock_nvml.cpp)
set_target_properties(mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set_target_properties(impostor mock_nvml PROPERTIES CXX_VISIBILITY_PRESET default)
