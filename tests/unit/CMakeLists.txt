add_library(hexcast_random_graphs STATIC hard_values.cc random.cc random_graphs.cc)
target_include_directories(hexcast_random_graphs PUBLIC .)
target_link_libraries(hexcast_random_graphs PUBLIC hexcast_analysis)

if(CMAKE_CROSSCOMPILING)
  # The tests of what runs on a device. The pinned GoogleTest is the host's, so Debian's source is built.
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  add_executable(hexcast-runtime-tests c_api_test.cc generation_test.cc recurrent_state_test.cc runtime_test.cc)
  target_link_libraries(hexcast-runtime-tests PRIVATE gmock_main hexcast::runtime hexcast_mock_bundle)
  add_executable(hexcast-tests engine_test.cc kernels_test.cc support.cc)
  target_link_libraries(hexcast-tests PRIVATE gmock_main hexcast_quant hexcast_random_graphs)
  foreach(target gtest gmock gmock_main hexcast-runtime-tests)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  return()
endif()

add_library(hexcast_emulate STATIC emulate.cc)
target_link_libraries(hexcast_emulate PUBLIC hexcast_emit hexcast_quant hexcast_random_graphs hexcast_emulator)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
set(tested hexcast_api hexcast_conformance)
if(HEXCAST_SANITIZE)
  # These tests build whole models, and alone need a third of all code. `make unit-tests` runs them in the plain build.
  list(FILTER sources EXCLUDE REGEX "/(api|block_gradients|conformance|verdict)_test.cc$")
  set(tested hexcast_emulate hexcast_formats hexcast_generate hexcast_search)
endif()
add_executable(hexcast-tests EXCLUDE_FROM_ALL ${sources} support.cc)
target_link_libraries(hexcast-tests PRIVATE ${tested} hexcast::runtime hexcast_mock_bundle deps::gmock deps::gtest
                                            deps::gtest_main)
target_compile_definitions(hexcast-tests PRIVATE HEXCAST_UNIT_TEST HEXCAST_DOCS="${PROJECT_SOURCE_DIR}/docs"
                                                 HEXCAST_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_precompile_headers(hexcast-tests PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)

include(GoogleTest)
gtest_discover_tests(hexcast-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES ENVIRONMENT HEXCAST_CACHE_MB=0)
