cmake_minimum_required(VERSION 3.25)
project(hexcast VERSION 0.1.0 LANGUAGES CXX)

option(HEXCAST_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(HEXCAST_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# A unity build joins whole targets, so that a new file never changes which of the others meet.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -fno-math-errno)
if(HEXCAST_WERROR)
  add_compile_options(-Werror)
endif()

include(cmake/dependencies.cmake)
add_subdirectory(src/hexcast)

if(SKBUILD)
  include(cmake/wheel.cmake)
elseif(HEXCAST_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
