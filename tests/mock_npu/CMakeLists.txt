# One library stands in for Qualcomm's two and for the NPU's driver. The runtime finds the driver by its SONAME.
set(folder ${PROJECT_BINARY_DIR}/mock-npu)
add_library(hexcast_mock_npu SHARED mock_npu.cc)
set_target_properties(hexcast_mock_npu PROPERTIES OUTPUT_NAME cdsprpc LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(hexcast_mock_npu PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(hexcast_mock_npu INTERFACE HEXCAST_MOCK_NPU="${folder}")
file(MAKE_DIRECTORY ${folder})
foreach(name libQnnHtp.so libQnnSystem.so)
  file(CREATE_LINK libcdsprpc.so ${folder}/${name} SYMBOLIC)
endforeach()

add_library(hexcast_mock_bundle STATIC mock_bundle.cc)
target_link_libraries(hexcast_mock_bundle PUBLIC hexcast_generate hexcast_mock_npu)
