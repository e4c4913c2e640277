# What is installed, in three components: runtime, development and compiler. See docs/install.md.
include(CMakePackageConfigHelpers)
include(regcc-add-bundle.cmake)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/regcc)
add_custom_target(regcc-installable ALL)

# Installs a library target as libregcc-NAME, which an outside project knows as regcc::EXPORT_NAME.
function(regcc_install_library target name export_name component)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME regcc-${name} EXPORT_NAME ${export_name})
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS ${target} EXPORT regcc-${component} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component})
  add_dependencies(regcc-installable ${target})
endfunction()

function(regcc_install_pkg_config name component description requires needs)
  # Relative to the file itself, so that the tree works under any prefix.
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(TRANSFORM needs PREPEND -l)
  list(JOIN needs " " needs)
  configure_file(regcc.pc.in regcc-${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/regcc-${name}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
endfunction()

# Makes the installed forms of regcc-NAME from the archives that the build has already. Hidden visibility means
# nothing in an archive, so they are linked into one object, in which all but EXPORTS is then made local.
function(regcc_public_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "COMPONENT;DESCRIPTION;EXPORTS;REQUIRES" "PARTS;NEEDS")
  set(object ${CMAKE_CURRENT_BINARY_DIR}/regcc-${name}.o)
  list(TRANSFORM arg_PARTS REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  # Through the compiler: with Clang, CMAKE_LINKER may be lld, which lacks --force-group-allocation.
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation,--build-id=none -o ${object}.all
      -Wl,--whole-archive $<TARGET_FILE:regcc-${name}> -Wl,--no-whole-archive ${archives}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=${arg_EXPORTS} ${object}.all ${object}
    DEPENDS regcc-${name} ${arg_PARTS} VERBATIM)
  # Without a target of its own, Make would write the object once for each library, at the same time.
  add_custom_target(regcc-${name}-object DEPENDS ${object})

  add_library(regcc-${name}-static STATIC ${object})
  set_target_properties(regcc-${name}-static PROPERTIES LINKER_LANGUAGE C)
  add_dependencies(regcc-${name}-static regcc-${name}-object)
  target_link_libraries(regcc-${name}-static INTERFACE ${arg_NEEDS})
  regcc_install_library(regcc-${name}-static ${name} ${name}-static ${arg_COMPONENT})

  if(NOT TARGET regcc-${name}-shared)
    add_library(regcc-${name}-shared SHARED ${object})
    set_target_properties(regcc-${name}-shared PROPERTIES
      LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION ${REGCC_SOVERSION})
    add_dependencies(regcc-${name}-shared regcc-${name}-object)
    target_link_libraries(regcc-${name}-shared PRIVATE ${arg_NEEDS})
    target_link_options(regcc-${name}-shared PRIVATE LINKER:--gc-sections,--as-needed)
    regcc_install_library(regcc-${name}-shared ${name} ${name} ${arg_COMPONENT})
  endif()
  regcc_install_pkg_config(${name} ${arg_COMPONENT} "${arg_DESCRIPTION}" "${arg_REQUIRES}" "${arg_NEEDS}")
endfunction()

regcc_install_library(regcc-runtime-shared runtime runtime runtime)
install(FILES ../runtime/include/regcc/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/regcc COMPONENT runtime)
regcc_public_library(runtime COMPONENT development DESCRIPTION "Loads and runs regcc bundles on the RK3588 NPU"
  EXPORTS regcc_* PARTS rcc-core NEEDS drm m pthread)

# It carries its own copy of the runtime's internals that it calls, so the two must be of one version.
regcc_public_library(simulator COMPONENT development DESCRIPTION "A simulated NPU as a device for regcc-runtime"
  EXPORTS regcc_*simulator* PARTS regcc-runtime regcc-sim rcc-core NEEDS drm m pthread
  REQUIRES "regcc-runtime = ${PROJECT_VERSION}")
target_link_libraries(regcc-simulator-shared INTERFACE regcc-runtime-shared)
target_link_libraries(regcc-simulator-static INTERFACE regcc-runtime-static)
install(FILES ../runtime/include/regcc/simulator.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/regcc COMPONENT development)

write_basic_package_version_file(regcc-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES regcc-config.cmake regcc-add-bundle.cmake ${CMAKE_CURRENT_BINARY_DIR}/regcc-config-version.cmake
  DESTINATION ${cmake_folder} COMPONENT development)
install(EXPORT regcc-runtime NAMESPACE regcc:: FILE runtime.cmake
  DESTINATION ${cmake_folder} COMPONENT development)
install(EXPORT regcc-development NAMESPACE regcc:: FILE development.cmake
  DESTINATION ${cmake_folder} COMPONENT development)

if(NOT REGCC_RUNTIME_ONLY)
  regcc_public_library(compiler COMPONENT compiler DESCRIPTION "Compiles graphs to regcc bundles"
    EXPORTS regcc_* PARTS rcc-ir rcc-core NEEDS jansson protobuf-c png turbojpeg exif m pthread)
  install(FILES ../compiler/include/regcc/compiler.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/regcc COMPONENT compiler)

  add_executable(regcc::regcc ALIAS regcc)
  add_dependencies(regcc-installable regcc)
  install(TARGETS regcc EXPORT regcc-compiler DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT compiler)
  # `regcc virtual` looks in ../lib/regcc from the tool's folder, whatever the folder for libraries is called.
  string(REGEX REPLACE "[^/]+/*$" "lib/regcc" beside_tool ${CMAKE_INSTALL_BINDIR})
  install(TARGETS regcc-virtual DESTINATION ${beside_tool} COMPONENT compiler)
  install(EXPORT regcc-compiler NAMESPACE regcc:: FILE compiler.cmake
    DESTINATION ${cmake_folder} COMPONENT compiler)

  install(FILES completion.sh RENAME regcc
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT compiler)
  install(FILES ../README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT compiler)
  install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT compiler)
  file(GLOB examples ../examples/*.rcg ../examples/*.json ../examples/*.c)
  install(FILES ${examples} DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT compiler)

  # The page comes from running the tool.
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT regcc.1
      COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/man.sh $<TARGET_FILE:regcc> regcc.1
      DEPENDS regcc man.sh VERBATIM)
    add_custom_target(regcc-man DEPENDS regcc.1)
    add_dependencies(regcc-installable regcc-man)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/regcc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT compiler)
  endif()
endif()

if(regcc_is_top)
  include(debian.cmake)
endif()
