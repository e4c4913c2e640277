cmake_policy(PUSH)
if(POLICY CMP0116)
  # CMake then rewrites the depfile's absolute paths as Ninja wants them.
  cmake_policy(SET CMP0116 NEW)
endif()

# regcc_add_bundle(TARGET GRAPH file [OUTPUT file] [OPTIONS option..])
# Compiles a bundle, and again whenever the graph, a file that it reads or the tool changes.
function(regcc_add_bundle target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "GRAPH;OUTPUT" "OPTIONS")
  if(NOT DEFINED arg_GRAPH OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: regcc_add_bundle(TARGET GRAPH file [OUTPUT file] [OPTIONS option..])")
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.20)
    message(FATAL_ERROR "regcc_add_bundle needs CMake 3.20, for depfiles")
  endif()

  if(NOT REGCC_EXECUTABLE AND TARGET regcc::regcc AND NOT CMAKE_CROSSCOMPILING)
    set(tool $<TARGET_FILE:regcc::regcc>)
  else()
    find_program(REGCC_EXECUTABLE regcc NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH DOC "A regcc that runs on this machine")
    if(NOT REGCC_EXECUTABLE)
      message(FATAL_ERROR "regcc_add_bundle found no regcc tool; install it, or set REGCC_EXECUTABLE")
    endif()
    set(tool "${REGCC_EXECUTABLE}")
  endif()

  if(NOT DEFINED arg_OUTPUT)
    set(arg_OUTPUT ${target}.rcb)
  endif()
  get_filename_component(graph "${arg_GRAPH}" ABSOLUTE)
  get_filename_component(bundle "${arg_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(folder "${bundle}" DIRECTORY)
  add_custom_command(OUTPUT "${bundle}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${tool}" compile "${graph}" -o "${bundle}" --depfile "${bundle}.d" ${arg_OPTIONS}
    DEPENDS "${graph}" "${tool}"
    DEPFILE "${bundle}.d"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS "${bundle}")
  set_target_properties(${target} PROPERTIES REGCC_BUNDLE "${bundle}")
endfunction()

cmake_policy(POP)
