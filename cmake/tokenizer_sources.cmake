# The pinned libraries are the host's. For a device, the two that the tokenizer needs are built from their sources.

set(HEXCAST_TOKENIZER_SOURCES ${HEXCAST_DEPS}/src CACHE PATH "The folder that holds the sources pcre2 and utf8proc")
if(NOT EXISTS ${HEXCAST_TOKENIZER_SOURCES}/utf8proc)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/fetch_sources.sh ${HEXCAST_TOKENIZER_SOURCES} COMMAND_ERROR_IS_FATAL ANY)
endif()

enable_language(C)
block()
  # Their warnings are not ours.
  get_directory_property(own_options COMPILE_OPTIONS)
  add_compile_options(-w)
  set(CMAKE_UNITY_BUILD OFF)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.10)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(option BUILD_SHARED_LIBS PCRE2_BUILD_PCRE2GREP PCRE2_BUILD_TESTS PCRE2_SHOW_REPORT UTF8PROC_INSTALL)
    set(${option} OFF)
  endforeach()
  set(PCRE2_STATIC_PIC ON)
  foreach(name pcre2 utf8proc)
    add_subdirectory(${HEXCAST_TOKENIZER_SOURCES}/${name} ${name} EXCLUDE_FROM_ALL SYSTEM)
  endforeach()
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${own_options}")
endblock()

add_library(deps::pcre2 ALIAS pcre2-8-static)
add_library(deps::utf8proc ALIAS utf8proc)
