# These programs replace the allocator to count its calls, which a sanitizer does too.
if(HEXCAST_SANITIZE OR HEXCAST_FUZZ)
  return()
endif()

add_executable(hexcast-decode-cost decode_cost.cc counters.cc)
target_link_libraries(hexcast-decode-cost PRIVATE hexcast::runtime hexcast_mock_bundle ${CMAKE_DL_LIBS})
set_source_files_properties(counters.cc PROPERTIES COMPILE_OPTIONS -fno-builtin SKIP_UNITY_BUILD_INCLUSION ON)

set(folder ${PROJECT_BINARY_DIR}/counting-qnn)
add_library(hexcast_counting_qnn SHARED counting_qnn.cc)
set_target_properties(hexcast_counting_qnn PROPERTIES OUTPUT_NAME counting_qnn LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(hexcast_counting_qnn PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hexcast_counting_qnn PRIVATE ${CMAKE_DL_LIBS})
file(MAKE_DIRECTORY ${folder})
foreach(name libQnnHtp.so libQnnSystem.so)
  file(CREATE_LINK libcounting_qnn.so ${folder}/${name} SYMBOLIC)
endforeach()

add_executable(hexcast-load-cycles load_cycles.cc)
target_link_libraries(hexcast-load-cycles PRIVATE hexcast::runtime hexcast_counting_qnn)
target_compile_definitions(hexcast-load-cycles PRIVATE HEXCAST_COUNTING_QNN="${folder}")
