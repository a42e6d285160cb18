cmake_minimum_required(VERSION 3.22)
project(TwoNetworks CXX)

find_package(Tonnage REQUIRED)
add_executable(two_networks two_networks.cpp)
target_link_libraries(two_networks PRIVATE tonnage::tonnage)
