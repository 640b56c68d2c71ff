# After `make install PREFIX=DIR`: cmake -B build -DCMAKE_PREFIX_PATH=DIR && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(app LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
find_package(hexcast 0.1 REQUIRED)
foreach(name chat classify search transcribe)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE hexcast::runtime m)
endforeach()
