# Installs the pinned conda-forge packages of deps.txt into HEXCAST_DEPS, and makes targets of them.

set(HEXCAST_DEPS ${PROJECT_BINARY_DIR}/deps CACHE PATH "Where the libraries of cmake/deps.txt are installed")
set(pins ${CMAKE_CURRENT_LIST_DIR}/deps.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pins})

file(SHA256 ${pins} pins_hash)
if(NOT EXISTS ${HEXCAST_DEPS}/${pins_hash})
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
  execute_process(COMMAND ${python} ${CMAKE_CURRENT_LIST_DIR}/fetch_deps.py ${pins} ${HEXCAST_DEPS}
                  COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${HEXCAST_DEPS}/${pins_hash})
endif()

find_package(Threads REQUIRED)

# CLI11, FlatBuffers, fmt, Highway, indicators, nlohmann_json, toml++ and xxHash are used as headers alone.
add_library(deps::headers INTERFACE IMPORTED)
target_include_directories(deps::headers INTERFACE ${HEXCAST_DEPS}/include)
target_compile_definitions(deps::headers INTERFACE HWY_HEADER_ONLY XXH_INLINE_ALL)

foreach(name miniz reproc turbojpeg utf8proc gtest gtest_main gmock)
  add_library(deps::${name} SHARED IMPORTED)
  set_target_properties(deps::${name} PROPERTIES IMPORTED_LOCATION ${HEXCAST_DEPS}/lib/lib${name}.so)
endforeach()

# Static, as a process may already have loaded another zlib or PCRE2.
add_library(deps::png INTERFACE IMPORTED)
target_link_libraries(deps::png INTERFACE ${HEXCAST_DEPS}/lib/libpng16.a ${HEXCAST_DEPS}/lib/libz.a)
add_library(deps::pcre2 INTERFACE IMPORTED)
target_link_libraries(deps::pcre2 INTERFACE ${HEXCAST_DEPS}/lib/libpcre2-8.a)

# The pinned libraries are the host's. For a device, hexcast-run has the tokenizer only if its libraries are installed.
set(HEXCAST_RUN_TOKENIZER ON)
if(CMAKE_CROSSCOMPILING)
  find_library(HEXCAST_DEVICE_PCRE2 libpcre2-8.a)
  find_library(HEXCAST_DEVICE_UTF8PROC libutf8proc.a)
  if(HEXCAST_DEVICE_PCRE2 AND HEXCAST_DEVICE_UTF8PROC)
    set_target_properties(deps::pcre2 PROPERTIES INTERFACE_LINK_LIBRARIES ${HEXCAST_DEVICE_PCRE2})
    set_target_properties(deps::utf8proc PROPERTIES IMPORTED_LOCATION ${HEXCAST_DEVICE_UTF8PROC})
    set(CMAKE_SKIP_RPATH ON)
  else()
    message(STATUS "PCRE2 or utf8proc is not installed for the device, so hexcast-run will take only token ids")
    set(HEXCAST_RUN_TOKENIZER OFF)
  endif()
endif()
