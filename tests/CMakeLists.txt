add_executable(case_runner onnx_models/case_runner.cpp)
target_link_libraries(case_runner PRIVATE tonnage::tonnage)
add_dependencies(case_runner tonnage_opencl_plugin)

add_library(opencl_watch SHARED opencl_watch/opencl_watch.cpp)
target_include_directories(opencl_watch PUBLIC .)
set_target_properties(opencl_watch PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(opencl_watch PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(drivers)
add_subdirectory(fuzz)

find_package(GTest)
if(NOT GTest_FOUND)
  message(STATUS "GoogleTest is not installed: the tests are left out")
  return()
endif()

# Processes that meet in one folder hold each other to their budgets.
set(apart TONNAGE_RUNTIME_DIR=${CMAKE_CURRENT_BINARY_DIR}/ledgers)

# One program a folder: tests/<folder>/*.cpp becomes bin/<folder>_tests.
function(tonnage_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE .)
  # Test bodies compile several times faster unoptimised.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_link_libraries(${folder}_tests PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  tonnage_precompile(${folder}_tests <gmock/gmock.h>)
  # Suites named Slow* have commands of their own.
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_filter=-Slow*
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT ${apart})
endfunction()

tonnage_add_tests(api)
tonnage_link_layers(api_tests formats)
tonnage_add_tests(runtime)
tonnage_link_layers(runtime_tests memory)
tonnage_add_tests(plugin)
tonnage_link_layers(plugin_tests plan)
tonnage_add_tests(execution tonnage::tonnage opencl_watch fmt::fmt)
add_dependencies(execution_tests tonnage_opencl_plugin)

# The paths of a discrete GPU (pinned staging, copies both ways), on a machine that has only a CPU.
add_test(NAME execution_as_gpu COMMAND execution_tests
  --gtest_filter=Memory.*:Transfers.*:Request.*:Budget.Adapt*:Tiles.ADiscrete*:Tiles.Device*:Tiles.Progress*:Tiles.Shapes*:Faults.InAConv*:Residency.*Weights*:Residency.ItLoads*:Shapes.Bounds*:Shapes.Each*)
set_tests_properties(execution_as_gpu PROPERTIES DEPENDS execution
  ENVIRONMENT "OPENCL_WATCH_AS_GPU=1;TONNAGE_TEST_DEVICE=GPU;${apart}"
  SKIP_REGULAR_EXPRESSION "No OpenCL device was found")
