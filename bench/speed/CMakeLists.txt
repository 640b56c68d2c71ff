# Only `make bench` builds these.

add_executable(hexcast-time-engine EXCLUDE_FROM_ALL time_engine.cc)
target_link_libraries(hexcast-time-engine PRIVATE hexcast_api)

add_executable(hexcast-time-gemm EXCLUDE_FROM_ALL time_gemm.cc)
target_link_libraries(hexcast-time-gemm PRIVATE hexcast_kernels)
# Highway includes the file again for each instruction set.
target_include_directories(hexcast-time-gemm PRIVATE .)
set_target_properties(hexcast-time-gemm PROPERTIES UNITY_BUILD OFF)
