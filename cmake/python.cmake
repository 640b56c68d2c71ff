# The Python module, if this Python has nanobind and its own headers. A wheel needs it.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python module needs Python's headers; on Debian, install python3-dev")
  endif()
  message(STATUS "Python's headers or nanobind are missing, so the Python module is left out")
  return()
endif()

nanobind_add_module(hexcast_python STABLE_ABI NB_SUPPRESS_WARNINGS src/hexcast/python/keywords.cc src/hexcast/python/module.cc)
target_link_libraries(hexcast_python PRIVATE hexcast_shared deps::headers)
target_include_directories(hexcast_python PRIVATE src)
target_compile_definitions(hexcast_python PRIVATE HEXCAST_VERSION="${PROJECT_VERSION}")
set(package ${PROJECT_BINARY_DIR}/package/hexcast)
set_target_properties(hexcast_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                                INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  install(TARGETS hexcast_python DESTINATION . COMPONENT python)
  file(GLOB_RECURSE notices ${nanobind_ROOT}/../../nanobind-*.dist-info/LICENSE*)
  install(FILES ${notices} DESTINATION share/hexcast/licenses/nanobind COMPONENT python)
  return()
endif()

# With PYTHONPATH=build/package, Python imports the sources as they are.
file(GLOB sources CONFIGURE_DEPENDS python/hexcast/*.py)
file(GLOB earlier_links ${package}/*.py)
file(REMOVE ${earlier_links} ${package}/bin)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
