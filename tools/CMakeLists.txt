add_executable(plan_bench plan_bench/main.cpp)
target_link_libraries(plan_bench PRIVATE tonnage_runtime)
