cmake_minimum_required(VERSION 3.16)
project(regcc VERSION 0.1.0 LANGUAGES C DESCRIPTION "Ahead-of-time graph compiler for the RK3588 NPU")

# As a subfolder of another project, regcc leaves the build type to it, and builds no tests.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" regcc_is_top)
if(regcc_is_top AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

option(REGCC_RUNTIME_ONLY "Leave out the compiler and all that needs it, the tests included" OFF)
option(REGCC_TESTS "Build the tests, if cmocka is installed" ${regcc_is_top})
option(REGCC_BENCHMARKS "Build the benchmarks, which need OpenBLAS" OFF)
option(REGCC_WERROR "Treat warnings as errors" OFF)
set(REGCC_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contracting a*b+c would make results, and so bundles, differ between hosts.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} runtime/include compiler/include)
if(REGCC_WERROR)
  add_compile_options(-Werror)
endif()
if(REGCC_SANITIZE)
  add_compile_options(-fsanitize=${REGCC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${REGCC_SANITIZE})
endif()

find_package(Threads REQUIRED)

# Lists the C files of the given folders.
function(regcc_sources result)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# For a library that goes onto a board: the linker can drop what is unused, and the files that match the
# patterns, where little time is spent, are compiled for size. With -g, a debugger still has frame tables.
function(regcc_keep_small target)
  if(REGCC_SANITIZE)
    return()
  endif()
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections
    "$<$<CONFIG:Release>:-fno-asynchronous-unwind-tables;-fno-unwind-tables>")
  file(GLOB cold ${ARGN})
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
endfunction()

# It changes only when a program built against the old library could not run with the new.
set(REGCC_SOVERSION 0)

include(GNUInstallDirs)
add_subdirectory(ir)
add_subdirectory(runtime)
add_subdirectory(examples)
if(NOT REGCC_RUNTIME_ONLY)
  add_subdirectory(compiler)
endif()
add_subdirectory(packaging)
if(REGCC_RUNTIME_ONLY)
  return()
endif()
if(REGCC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(REGCC_BENCHMARKS)
  add_subdirectory(tests/bench)
endif()
