# After `make install PREFIX=DIR`: cmake -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(to_npu LANGUAGES CXX)

find_package(hexcast 0.1 REQUIRED)
add_executable(to_npu to_npu.cc)
target_link_libraries(to_npu PRIVATE hexcast::hexcast)
