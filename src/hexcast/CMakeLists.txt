# One target for each folder. A target links only those above it here, so the linker enforces the layers.

# hexcast_library(NAME [SOURCES patterns...] [USES targets...]); the sources default to all of the folder NAME.
function(hexcast_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;EXCEPT;USES")
  if(NOT arg_SOURCES)
    set(arg_SOURCES ${name}/*.cc)
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${arg_SOURCES})
  list(REMOVE_ITEM sources ${arg_EXCEPT} "")
  add_library(hexcast_${name} STATIC ${sources})
  list(TRANSFORM arg_USES REPLACE "^([a-z_]+)$" "hexcast_\\1")
  target_link_libraries(hexcast_${name} PUBLIC ${arg_USES})
endfunction()

hexcast_library(base EXCEPT base/child_process.cc USES deps::headers Threads::Threads)
target_include_directories(hexcast_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
hexcast_library(process SOURCES base/child_process.cc USES base deps::reproc)
hexcast_library(kernels USES base)

hexcast_library(ir USES base)
hexcast_library(pte SOURCES formats/pte/*.cc USES base)
hexcast_library(formats SOURCES formats/torch/*.cc formats/samples/*.cc formats/weights/*.cc
                USES base deps::miniz deps::png deps::turbojpeg)
hexcast_library(qnn SOURCES qnn/graph.cc qnn/chips.cc USES base)
hexcast_library(qnn_direct SOURCES qnn/direct/*.cc USES qnn)
target_link_libraries(hexcast_qnn_direct PRIVATE ${CMAKE_DL_LIBS})
hexcast_library(qnn_worker SOURCES qnn/worker.cc qnn/locate.cc USES qnn process)

hexcast_library(aten USES ir)
hexcast_library(passes USES ir)
hexcast_library(engine USES ir kernels)

hexcast_library(quant USES engine passes)
hexcast_library(compiler USES aten passes pte qnn_worker)
hexcast_library(runtime USES aten pte qnn)
hexcast_library(analysis USES engine passes)
hexcast_library(generate USES runtime deps::pcre2 deps::utf8proc)
hexcast_library(search USES analysis quant)
hexcast_library(llm USES analysis compiler formats generate quant)
hexcast_library(api USES llm search)
add_library(hexcast::hexcast ALIAS hexcast_api)

foreach(schema program delegate_options)
  set(header ${PROJECT_BINARY_DIR}/generated/${schema}_generated.h)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/formats/pte/${schema}.fbs)
  add_custom_command(OUTPUT ${header} DEPENDS ${source}
                     COMMAND ${HEXCAST_DEPS}/bin/flatc --cpp --scoped-enums -o ${PROJECT_BINARY_DIR}/generated ${source})
  list(APPEND schema_headers ${header})
endforeach()
add_custom_target(hexcast_schemas DEPENDS ${schema_headers})
add_dependencies(hexcast_pte hexcast_schemas)
target_include_directories(hexcast_pte SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_executable(hexcast-worker qnn/worker_main.cc)
target_link_libraries(hexcast-worker PRIVATE hexcast_qnn_direct)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(hexcast ${cli_sources})
target_link_libraries(hexcast PRIVATE hexcast_api)
set_source_files_properties(api/llm_build.cc cli/arguments.cc PROPERTIES
                            COMPILE_DEFINITIONS HEXCAST_VERSION="${PROJECT_VERSION}")
add_dependencies(hexcast_qnn_worker hexcast-worker)
