# One layout serves a prefix and the wheel's package: bin, lib, and the libraries that we bundle in lib/hexcast.

set_target_properties(hexcast hexcast-run hexcast-worker PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/hexcast")
set_target_properties(hexcast_shared PROPERTIES INSTALL_RPATH "$ORIGIN/hexcast" EXPORT_NAME hexcast)
install(TARGETS hexcast hexcast-run hexcast-worker DESTINATION bin COMPONENT programs)
install(TARGETS hexcast_shared EXPORT hexcast DESTINATION lib COMPONENT programs
        INCLUDES DESTINATION include include/hexcast/bundled)

set_target_properties(hexcast_runtime_library PROPERTIES INSTALL_RPATH "$ORIGIN/hexcast" EXPORT_NAME runtime)
install(TARGETS hexcast_runtime_library EXPORT hexcast DESTINATION lib COMPONENT library INCLUDES DESTINATION include)
install(FILES src/hexcast/runtime.h DESTINATION include/hexcast COMPONENT library)

# A wheel holds no links, so each library is copied under the name that the programs ask for.
install(CODE "
  if(POLICY CMP0207)
    cmake_policy(SET CMP0207 NEW)
  endif()
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:hexcast> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_INCLUDE_REGEXES miniz protobuf-lite reproc turbojpeg utf8proc sndfile FLAC mp3lame mpg123 ogg opus vorbis soxr gomp
       PRE_EXCLUDE_REGEXES . DIRECTORIES ${HEXCAST_DEPS}/lib)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH \${library} real)
    file(INSTALL \${real} DESTINATION \${CMAKE_INSTALL_PREFIX}/lib/hexcast RENAME \${name})
  endforeach()
" COMPONENT programs)
install(DIRECTORY ${HEXCAST_DEPS}/licenses DESTINATION share/hexcast COMPONENT programs PATTERN gtest EXCLUDE)

# The public headers, and those that define their options and results.
set(public_headers api/embed.h api/hexcast.h api/llm.h api/loaded_model.h api/speech.h)
while(public_headers)
  list(POP_FRONT public_headers header)
  if(header IN_LIST installed_headers)
    continue()
  endif()
  list(APPEND installed_headers ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/hexcast/${header} DESTINATION include/hexcast/${folder} COMPONENT library)
  file(STRINGS src/hexcast/${header} includes REGEX "^#include \"hexcast/")
  list(TRANSFORM includes REPLACE "^#include \"hexcast/(.+)\"$" "\\1")
  list(APPEND public_headers ${includes})
endwhile()
install(FILES ${HEXCAST_DEPS}/include/fmt/base.h DESTINATION include/hexcast/bundled/fmt COMPONENT library)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hexcastConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT hexcast NAMESPACE hexcast:: FILE hexcastConfig.cmake DESTINATION lib/cmake/hexcast COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/hexcastConfigVersion.cmake DESTINATION lib/cmake/hexcast COMPONENT library)
