# One layout serves a prefix and the wheel's package: bin, lib, and the libraries that we bundle in lib/hexcast.

set_target_properties(hexcast hexcast-run hexcast-worker PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/hexcast")
set_target_properties(hexcast_shared PROPERTIES INSTALL_RPATH "$ORIGIN/hexcast" EXPORT_NAME hexcast)
install(TARGETS hexcast hexcast-run hexcast-worker DESTINATION bin COMPONENT programs)
install(TARGETS hexcast_shared EXPORT hexcast DESTINATION lib COMPONENT programs
        INCLUDES DESTINATION include include/hexcast/bundled)

# A wheel holds no links, so each library is copied under the name that the programs ask for.
install(CODE "
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:hexcast> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_INCLUDE_REGEXES miniz reproc turbojpeg utf8proc PRE_EXCLUDE_REGEXES .)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(REAL_PATH \${library} real)
    file(INSTALL \${real} DESTINATION \${CMAKE_INSTALL_PREFIX}/lib/hexcast RENAME \${name})
  endforeach()
" COMPONENT programs)
install(DIRECTORY ${HEXCAST_DEPS}/licenses DESTINATION share/hexcast COMPONENT programs PATTERN gtest EXCLUDE)

# The three public headers, and all that they include.
foreach(header
        api/hexcast api/llm api/loaded_model api/options analysis/figures analysis/layer analysis/profile analysis/report
        analysis/verdict base/bytes base/context base/dtype base/error base/file base/interrupt base/options base/shape
        base/sources base/tensor base/text compiler/settings device/options formats/profile/etdump
        formats/profile/etrecord formats/samples/preprocessing formats/torch/record generate/timings ir/note llm/preview
        llm/source quant/settings)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/hexcast/${header}.h DESTINATION include/hexcast/${folder} COMPONENT library)
endforeach()
install(FILES ${HEXCAST_DEPS}/include/fmt/base.h DESTINATION include/hexcast/bundled/fmt COMPONENT library)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hexcastConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT hexcast NAMESPACE hexcast:: FILE hexcastConfig.cmake DESTINATION lib/cmake/hexcast COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/hexcastConfigVersion.cmake DESTINATION lib/cmake/hexcast COMPONENT library)
