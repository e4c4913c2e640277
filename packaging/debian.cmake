# One .deb file for each component.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT regcc CACHE STRING "The Maintainer field of the .deb files")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
# This also makes each package run ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME regcc-runtime)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libs)
set(CPACK_COMPONENT_RUNTIME_DESCRIPTION "The library that loads and runs bundles, which is all that a board needs.")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME regcc-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "regcc-runtime (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_RECOMMENDS libdrm-dev)
set(CPACK_COMPONENT_DEVELOPMENT_DESCRIPTION "The static runtime, the simulator, and files for CMake and pkg-config.")

set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME regcc)
set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS "regcc-dev (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_COMPILER_PACKAGE_SUGGESTS "libjansson-dev, libprotobuf-c-dev, libpng-dev, libturbojpeg0-dev, libexif-dev")
set(CPACK_COMPONENT_COMPILER_DESCRIPTION "The regcc tool, the compiler as a library, and the manual.")

if(CMAKE_CROSSCOMPILING)
  # dpkg and dpkg-shlibdeps would answer for the machine that builds.
  string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS "libc6, libdrm2")
  set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS
    "libc6, libdrm2, libjansson4, libprotobuf-c1, libpng16-16, libturbojpeg0 | libturbojpeg, libexif12")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

include(CPack)
