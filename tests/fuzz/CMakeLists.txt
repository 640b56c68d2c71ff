# Every build compiles the entry, so that it cannot rot. Only one with HEXCAST_FUZZ can link it.
add_library(hexcast_fuzz_entry OBJECT fuzz_parsers.cc)
target_link_libraries(hexcast_fuzz_entry PUBLIC hexcast_llm)
target_compile_definitions(hexcast_fuzz_entry PRIVATE HEXCAST_SOURCE="${PROJECT_SOURCE_DIR}")

if(HEXCAST_FUZZ)
  # ETDumps are read whatever their alignment, as ExecuTorch writes them so.
  target_compile_options(hexcast_pte PRIVATE -fno-sanitize=alignment)
  add_executable(hexcast-fuzz)
  target_link_libraries(hexcast-fuzz PRIVATE hexcast_fuzz_entry)
  # A clang from conda-forge has a newer libstdc++ than the system.
  target_link_options(hexcast-fuzz PRIVATE -fsanitize=fuzzer -static-libstdc++)
endif()
