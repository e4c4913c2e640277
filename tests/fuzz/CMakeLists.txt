# Every build compiles the targets, which keeps them in step with the readers and lets clang-tidy see them.
add_library(rcc-fuzz-targets OBJECT readers.c)

if(REGCC_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzz_readers
    ${PROJECT_SOURCE_DIR}/compiler/cli/cases/case_file.c ${PROJECT_SOURCE_DIR}/compiler/cli/common/regs_file.c)
  target_link_libraries(fuzz_readers PRIVATE rcc-fuzz-targets regcc-compiler)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer LINKER:--wrap=rcc_read_file,--wrap=rcc_open_file)
endif()
