# The wheel: the programs in hexcast/bin, their shared libraries in hexcast/lib, and the licences of all libraries.

set_target_properties(hexcast hexcast-run hexcast-worker PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS hexcast hexcast-run hexcast-worker DESTINATION hexcast/bin)

# A wheel holds no links, so each library is copied under the name that the programs ask for.
install(CODE "
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:hexcast> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_INCLUDE_REGEXES miniz reproc turbojpeg utf8proc PRE_EXCLUDE_REGEXES .)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH \${library} real)
    file(INSTALL \${real} DESTINATION \${CMAKE_INSTALL_PREFIX}/hexcast/lib RENAME \${name})
  endforeach()
")
install(DIRECTORY ${HEXCAST_DEPS}/licenses DESTINATION hexcast PATTERN gtest EXCLUDE)
