# Installs the pinned conda-forge packages of deps.txt into HEXCAST_DEPS, and makes targets of them.

set(HEXCAST_DEPS ${PROJECT_BINARY_DIR}/deps CACHE PATH "Where the libraries of cmake/deps.txt are installed")
option(HEXCAST_FETCH_DEPS "Fetch them; without this, the folder must hold them already" ON)
set(pins ${CMAKE_CURRENT_LIST_DIR}/deps.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pins})

file(SHA256 ${pins} pins_hash)
if(HEXCAST_FETCH_DEPS AND NOT EXISTS ${HEXCAST_DEPS}/fetched/${pins_hash})
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  set(python ${Python_EXECUTABLE})
  execute_process(COMMAND ${python} -c "import rattler" RESULT_VARIABLE lacks_rattler ERROR_QUIET)
  if(lacks_rattler)
    set(fetcher ${PROJECT_BINARY_DIR}/fetcher)
    execute_process(COMMAND ${python} -m pip install --quiet --upgrade --target ${fetcher} py-rattler==0.30.0
                    COMMAND_ERROR_IS_FATAL ANY)
    set(python ${CMAKE_COMMAND} -E env PYTHONPATH=${fetcher} ${python})
  endif()
  message(STATUS "Fetching the libraries of cmake/deps.txt")
  # Fetching removes the packages of other pins, so their marks must go too.
  file(REMOVE_RECURSE ${HEXCAST_DEPS}/fetched)
  execute_process(COMMAND ${python} ${CMAKE_CURRENT_LIST_DIR}/fetch_deps.py ${pins} ${HEXCAST_DEPS}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(WRITE ${HEXCAST_DEPS}/fetched/${pins_hash} "")
endif()

find_package(Threads REQUIRED)

# CLI11, FlatBuffers, fmt, Highway, indicators, nlohmann_json, toml++ and xxHash are used as headers alone.
add_library(deps::headers INTERFACE IMPORTED)
target_include_directories(deps::headers INTERFACE ${HEXCAST_DEPS}/include)
target_compile_definitions(deps::headers INTERFACE HWY_HEADER_ONLY XXH_INLINE_ALL)

foreach(name miniz protobuf-lite reproc sndfile soxr turbojpeg gtest gtest_main gmock)
  add_library(deps::${name} SHARED IMPORTED)
  set_target_properties(deps::${name} PROPERTIES IMPORTED_LOCATION ${HEXCAST_DEPS}/lib/lib${name}.so)
endforeach()

# Static, as a process may already have loaded another zlib or PCRE2.
add_library(deps::png INTERFACE IMPORTED)
target_link_libraries(deps::png INTERFACE ${HEXCAST_DEPS}/lib/libpng16.a ${HEXCAST_DEPS}/lib/libz.a)

if(CMAKE_CROSSCOMPILING)
  include(${CMAKE_CURRENT_LIST_DIR}/tokenizer_sources.cmake)
else()
  add_library(deps::pcre2 INTERFACE IMPORTED)
  target_link_libraries(deps::pcre2 INTERFACE ${HEXCAST_DEPS}/lib/libpcre2-8.a)
  add_library(deps::utf8proc SHARED IMPORTED)
  set_target_properties(deps::utf8proc PROPERTIES IMPORTED_LOCATION ${HEXCAST_DEPS}/lib/libutf8proc.so)
endif()
