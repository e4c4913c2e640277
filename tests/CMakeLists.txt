find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  message(STATUS "cmocka is not installed, so the tests are left out")
  return()
endif()

set(test_environment REGCC=$<TARGET_FILE:regcc> REGCC_SOURCE=${PROJECT_SOURCE_DIR} REGCC_BUILD=${PROJECT_BINARY_DIR})

regcc_sources(support_sources support)
add_library(rcc-test-support STATIC ${support_sources})
target_link_libraries(rcc-test-support PUBLIC rcc-cli ${CMOCKA_LIBRARY})
target_compile_definitions(rcc-test-support PUBLIC REGCC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Exit status 77 is a skip.
function(regcc_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT "${test_environment}")
endfunction()

regcc_sources(unit_sources unit/*)
if(REGCC_SANITIZE)
  # It replaces malloc, and so do the sanitizers.
  list(FILTER unit_sources EXCLUDE REGEX "/test_no_allocation\\.c$")
endif()
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE rcc-test-support)
  regcc_test(${name} ${name})
  if(name MATCHES "^test_(threads|no_allocation)$")
    foreach(driver rknpu rocket)
      regcc_test(${name}_${driver} regcc virtual --driver ${driver} --strict -- $<TARGET_FILE:${name}> driver)
    endforeach()
  endif()
endforeach()
foreach(driver rknpu rocket)
  regcc_test(test_overlap_${driver} regcc virtual --driver ${driver} --strict --timed 2 -- $<TARGET_FILE:test_overlap> driver)
endforeach()

foreach(function malloc calloc realloc aligned_alloc posix_memalign free mmap munmap open close ioctl drmIoctl
                 pthread_create pthread_join)
  target_link_options(test_failed_calls PRIVATE LINKER:--wrap=${function})
endforeach()

target_link_options(test_repeatability PRIVATE LINKER:--wrap=rcc_time_runs)

target_sources(test_wordpiece PRIVATE ../examples/search/wordpiece.c)

file(GLOB scripts CONFIGURE_DEPENDS cli/test_*.sh)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  regcc_test(cli_${name} bash ${script})
endforeach()
# The longest start first, so that none is left running alone at the end.
set_tests_properties(cli_test_drivers test_random_graphs cli_test_driver_errors PROPERTIES COST 100)

add_executable(rknpu_client virtual/rknpu_client.c support/sim_task.c)
target_link_libraries(rknpu_client PRIVATE rcc-core Threads::Threads)

add_executable(rocket_program virtual/rocket_program.c support/sim_task.c)
target_link_libraries(rocket_program PRIVATE rcc-core Threads::Threads)

add_executable(rocket_counts virtual/rocket_counts.c)
target_link_libraries(rocket_counts PRIVATE rcc-test-support)

add_executable(write_graphs compare/write_graphs.c)
target_link_libraries(write_graphs PRIVATE rcc-test-support)

# The C API with the simulator, for the checks in models/ that make several runs of one instance.
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.c CONTENT "")
add_library(simulated-api MODULE EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(simulated-api PRIVATE -Wl,--whole-archive regcc-simulator regcc-runtime -Wl,--no-whole-archive)

add_subdirectory(fuzz)
