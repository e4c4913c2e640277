add_compile_definitions(REGCC_VERSION="${PROJECT_VERSION}")

regcc_sources(sim_sources sim)
add_library(regcc-sim STATIC ${sim_sources})
target_link_libraries(regcc-sim PUBLIC rcc-core Threads::Threads)

regcc_sources(runtime_sources . host backend)
list(FILTER runtime_sources EXCLUDE REGEX "/backend/simulator\\.c$")
add_library(regcc-runtime STATIC ${runtime_sources})
target_include_directories(regcc-runtime PUBLIC include)
find_library(DRM_LIBRARY drm)
find_path(DRM_INCLUDE_DIR drm.h PATH_SUFFIXES libdrm)
if(NOT DRM_LIBRARY OR NOT DRM_INCLUDE_DIR)
  message(FATAL_ERROR "libdrm was not found; install libdrm-dev, for the target's architecture if cross-compiling")
endif()
target_include_directories(regcc-runtime SYSTEM PRIVATE ${DRM_INCLUDE_DIR})
target_link_libraries(regcc-runtime PUBLIC rcc-core Threads::Threads PRIVATE ${DRM_LIBRARY})
regcc_keep_small(regcc-runtime *.c backend/*.c host/big_cpus.c host/fuse.c host/plan.c host/shape.c)

# The same objects as a shared library. CMake asks for a source file, and the archive supplies the rest.
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.c CONTENT "")
add_library(regcc-runtime-shared SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_include_directories(regcc-runtime-shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(regcc-runtime-shared PRIVATE -Wl,--whole-archive regcc-runtime -Wl,--no-whole-archive)
target_link_options(regcc-runtime-shared PRIVATE LINKER:--gc-sections,--as-needed,-z,max-page-size=16384)
set_target_properties(regcc-runtime-shared PROPERTIES
  OUTPUT_NAME regcc-runtime VERSION ${PROJECT_VERSION} SOVERSION ${REGCC_SOVERSION})

# The simulator as a device. It is apart so that a program for a board does not carry it.
add_library(regcc-simulator STATIC backend/simulator.c)
target_link_libraries(regcc-simulator PUBLIC regcc-runtime regcc-sim)

add_subdirectory(virtual)
