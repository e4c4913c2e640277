#!/usr/bin/env bash
# regcc as it is installed, by CMake and from the .deb files.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

need_packages "${BUILD_PACKAGES[@]}" "${INSTALL_PACKAGES[@]}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake -S . -B build >/dev/null
cmake --build build --parallel "$(nproc)" --target regcc-installable >/dev/null

# The tree is moved, so nothing in it can rely on the prefix.
cmake --install build --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
tests/install/check.sh "$work/prefix" "Unix Makefiles"

cpack --config build/CPackConfig.cmake -B "$work" >/dev/null
dpkg-deb -x "$work"/regcc-runtime_*.deb "$work/root"
needs=$(dpkg-deb --field "$work"/regcc-runtime_*.deb Depends)
if [[ $needs != *libdrm2* || $needs =~ regcc|jansson|protobuf || -e $work/root/usr/bin ]]; then
    echo "error: the runtime's package must hold no tool, and need libdrm but not the compiler; it needs $needs" >&2
    exit 1
fi
dpkg-deb -x "$work"/regcc-dev_*.deb "$work/root"
dpkg-deb -x "$work"/regcc_*.deb "$work/root"
tests/install/check.sh "$work/root/usr" Ninja
