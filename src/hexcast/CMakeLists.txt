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
  set(libraries ${libraries} hexcast_${name} PARENT_SCOPE)
  set(library_sources ${library_sources} ${sources} PARENT_SCOPE)
  if(name STREQUAL "base")
    target_precompile_headers(hexcast_base PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
  else()
    target_precompile_headers(hexcast_${name} REUSE_FROM hexcast_base)
  endif()
endfunction()

hexcast_library(base EXCEPT base/child_process.cc base/options.cc USES deps::headers Threads::Threads)
target_link_libraries(hexcast_base PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(hexcast_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
hexcast_library(process SOURCES base/child_process.cc USES base deps::reproc)
# The runner has no use for this, and older C++ libraries for Android cannot parse floats as it does.
hexcast_library(options SOURCES base/options.cc USES base)
hexcast_library(kernels USES base)

hexcast_library(ir USES base)
if(HEXCAST_SANITIZE)
  # These loops take most of the tests' time.
  target_compile_options(hexcast_ir PRIVATE -O1)
  target_compile_options(hexcast_kernels PRIVATE -O1)
  set_target_properties(hexcast_ir hexcast_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
hexcast_library(pte SOURCES formats/pte/*.cc formats/profile/etdump.cc USES base)
hexcast_library(formats SOURCES formats/torch/*.cc formats/samples/*.cc formats/weights/*.cc formats/audio/*.cc
                formats/profile/etrecord.cc USES base deps::miniz deps::png deps::sndfile deps::soxr deps::turbojpeg)
hexcast_library(onnx_file SOURCES formats/onnx/*.cc USES base deps::protobuf-lite)
hexcast_library(qnn SOURCES qnn/graph.cc qnn/chips.cc qnn/loaded_binary.cc qnn/status.cc USES base)
hexcast_library(qnn_direct SOURCES qnn/direct/*.cc USES qnn)
target_link_libraries(hexcast_qnn_direct PRIVATE ${CMAKE_DL_LIBS})
hexcast_library(qnn_worker SOURCES qnn/worker.cc qnn/locate.cc USES qnn process)

hexcast_library(aten USES ir)
hexcast_library(passes USES ir)
hexcast_library(engine USES ir kernels)
hexcast_library(latency USES ir qnn)

hexcast_library(onnx USES aten onnx_file)
hexcast_library(quant USES engine options passes)
hexcast_library(compiler USES latency passes qnn_worker)
hexcast_library(runtime USES ir pte qnn)
hexcast_library(local_npu SOURCES platforms/local_npu.cc USES qnn_direct runtime)
hexcast_library(foreign_kernels SOURCES platforms/foreign_kernels.cc USES aten runtime)
hexcast_library(emulator SOURCES platforms/emulator.cc USES qnn_worker runtime)
set(onnx_writers emit/onnx.cc emit/onnx_facts.cc emit/onnx_ops.cc emit/onnx_program.cc)
hexcast_library(emit EXCEPT ${onnx_writers} USES aten compiler pte)
hexcast_library(emit_onnx SOURCES ${onnx_writers} USES emit onnx)
hexcast_library(analysis USES engine passes pte)
include(${PROJECT_SOURCE_DIR}/cmake/report_scripts.cmake)
hexcast_library(device USES pte qnn_worker)
set(without_text attention_mask compiled_decoder continuation decoder drafter images kv_cache logits long_text method
    recurrent_state sampler)
list(TRANSFORM without_text REPLACE ".+" "generate/\\0.cc")
hexcast_library(decoder SOURCES ${without_text} generate/timings.cc USES runtime)
hexcast_library(generate EXCEPT ${without_text} generate/timings.cc USES decoder deps::pcre2 deps::utf8proc)
hexcast_library(drivers USES generate)
hexcast_library(search USES analysis quant)
hexcast_library(sessions USES analysis device emulator foreign_kernels formats onnx)
hexcast_library(pipeline USES emit_onnx formats search)
hexcast_library(llm USES emulator generate pipeline)
# A family of language models is one file, and needs no entry in a list.
file(GLOB families CONFIGURE_DEPENDS llm/families/*.cc)
list(TRANSFORM families REPLACE ".*/(.*)[.]cc" "\\1_family()")
list(JOIN families ", " families)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/llm_families.h CONTENT [[
namespace hexcast::llm {
Family @families@;
inline std::vector<Family> all_families() { return {@families@}; }
}
]] @ONLY)
target_include_directories(hexcast_llm SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
hexcast_library(tasks USES drivers llm)
hexcast_library(api USES sessions tasks)
hexcast_library(commands USES api)
add_library(hexcast::hexcast ALIAS hexcast_api)

# All of the above in one file, which is installed, and which the Python module loads.
list(REMOVE_ITEM libraries hexcast_local_npu hexcast_qnn_direct)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_library(hexcast_shared SHARED ${objects})
set_target_properties(hexcast_shared PROPERTIES OUTPUT_NAME hexcast LINKER_LANGUAGE CXX)
target_link_libraries(hexcast_shared PRIVATE hexcast_commands)
target_link_options(hexcast_shared PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_compile_features(hexcast_shared INTERFACE cxx_std_20)

hexcast_library(cli EXCEPT cli/main.cc USES commands)

# The runtime for apps shows only the C interface, and keeps only the code that this reaches.
hexcast_library(c_api USES drivers local_npu)
add_library(hexcast_runtime_library SHARED $<TARGET_OBJECTS:hexcast_c_api>)
add_library(hexcast::runtime ALIAS hexcast_runtime_library)
set_target_properties(hexcast_runtime_library PROPERTIES OUTPUT_NAME hexcast_runtime LINKER_LANGUAGE CXX)
target_include_directories(hexcast_runtime_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(hexcast_runtime_library PRIVATE hexcast_c_api)
target_link_options(hexcast_runtime_library PRIVATE LINKER:--gc-sections
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/runtime_exports.map)
if(NOT HEXCAST_SANITIZE AND NOT HEXCAST_FUZZ)
  target_link_options(hexcast_runtime_library PRIVATE LINKER:--no-undefined)
endif()

if(CMAKE_CROSSCOMPILING AND CMAKE_BUILD_TYPE STREQUAL "Release")
  # An app carries this code, most of which runs only while it loads a model or reads a message.
  foreach(name c_api drivers generate local_npu pte qnn qnn_direct runtime)
    target_compile_options(hexcast_${name} PRIVATE $<IF:$<STREQUAL:${name},drivers>,-Os,-Oz>)
    set_target_properties(hexcast_${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endforeach()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # Such builds link with lld, which can keep identical functions once.
    target_link_options(hexcast_runtime_library PRIVATE LINKER:--icf=safe LINKER:-O2)
  endif()
endif()

foreach(schema pte/program pte/delegate_options profile/etdump)
  cmake_path(GET schema FILENAME name)
  set(header ${PROJECT_BINARY_DIR}/generated/${name}_generated.h)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/formats/${schema}.fbs)
  add_custom_command(OUTPUT ${header} DEPENDS ${source}
                     COMMAND ${HEXCAST_DEPS}/bin/flatc --cpp --scoped-enums -o ${PROJECT_BINARY_DIR}/generated ${source})
  list(APPEND schema_headers ${header})
endforeach()
# ONNX's own schema comes with its package.
set(onnx_folder ${HEXCAST_DEPS}/lib/python3.11/site-packages/onnx)
set(onnx_messages ${PROJECT_BINARY_DIR}/generated/onnx-ml.pb.cc)
add_custom_command(OUTPUT ${onnx_messages} ${PROJECT_BINARY_DIR}/generated/onnx-ml.pb.h
                   COMMAND ${HEXCAST_DEPS}/bin/protoc --cpp_out=lite:${PROJECT_BINARY_DIR}/generated -I${onnx_folder}
                           onnx-ml.proto)
target_sources(hexcast_onnx_file PRIVATE ${onnx_messages})
add_custom_target(hexcast_schemas DEPENDS ${schema_headers} ${onnx_messages})
foreach(target hexcast_analysis hexcast_onnx_file hexcast_pte)
  add_dependencies(${target} hexcast_schemas)
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
endforeach()

add_executable(hexcast-worker qnn/worker_main.cc)
target_link_libraries(hexcast-worker PRIVATE hexcast_qnn_direct)

file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cc)
add_executable(hexcast-run ${runner_sources})
target_link_libraries(hexcast-run PRIVATE hexcast_drivers hexcast_foreign_kernels hexcast_local_npu)

add_executable(hexcast cli/main.cc)
target_link_libraries(hexcast PRIVATE hexcast_cli)
foreach(target hexcast_c_api hexcast_cli hexcast-run)
  target_compile_definitions(${target} PRIVATE HEXCAST_VERSION="${PROJECT_VERSION}")
endforeach()
add_dependencies(hexcast_qnn_worker hexcast-worker)
add_dependencies(hexcast hexcast-run)

# A unity build joins each target's sources, but for these. Highway includes a kernel's file again for each instruction
# set. text.cc holds fmt's implementation.
set_target_properties(hexcast_kernels PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(base/text.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# clang-tidy spends most of its time in the same headers, so `make lint` reads most libraries as one file. Nothing is
# built from this target.
list(FILTER library_sources EXCLUDE REGEX "^(base|c_api|cli|kernels)/")
add_library(hexcast_lint OBJECT EXCLUDE_FROM_ALL ${library_sources})
target_link_libraries(hexcast_lint PRIVATE hexcast_base)
target_include_directories(hexcast_lint SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
set_target_properties(hexcast_lint PROPERTIES UNITY_BUILD ON)
