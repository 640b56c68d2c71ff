file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX main.cc)
add_library(hexcast_conformance STATIC ${sources})
target_include_directories(hexcast_conformance PUBLIC .)
target_link_libraries(hexcast_conformance PUBLIC hexcast_api hexcast_emulate)
target_precompile_headers(hexcast_conformance REUSE_FROM hexcast_base)

add_executable(hexcast-conformance main.cc)
target_link_libraries(hexcast-conformance PRIVATE hexcast_conformance)
