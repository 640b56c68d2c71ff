# Writes the scripts of the report's graph into a header, so that a report is one file that needs no network.
# The layout library is dagre, in the form that Netron's wheel has it.

set(dagre ${HEXCAST_DEPS}/share/netron/dagre.js)
if(NOT EXISTS ${dagre})
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import netron; print(netron.__path__[0], end='')"
                  OUTPUT_VARIABLE netron ERROR_QUIET)
  if(NOT netron)
    execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --disable-pip-version-check --upgrade --target
                            ${PROJECT_BINARY_DIR}/netron netron==9.3.8 COMMAND_ERROR_IS_FATAL ANY)
    set(netron ${PROJECT_BINARY_DIR}/netron/netron)
  endif()
  file(COPY ${netron}/dagre.js DESTINATION ${HEXCAST_DEPS}/share/netron)
endif()

set(view ${PROJECT_SOURCE_DIR}/src/hexcast/analysis/graph_view.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${view})
file(READ ${dagre} layout_script)
file(READ ${view} view_script)
string(REGEX REPLACE "\n +" "\n" layout_script "${layout_script}")
string(REGEX REPLACE "\n//[^\n]*" "" layout_script "${layout_script}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/report_scripts.h @ONLY CONTENT [[
#pragma once
inline constexpr char kLayoutScript[] = R"script(@layout_script@)script";
inline constexpr char kGraphViewScript[] = R"script(@view_script@)script";
]])
