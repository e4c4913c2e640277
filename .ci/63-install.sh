#!/usr/bin/env bash
# regcc as it is installed: under a prefix, and for root as the docs say and from the .deb files.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "error: $*" >&2
    exit 1
}

installed_files() {
    find /usr -name '*regcc*' | sort
}

by_cmake() {
    doc_commands install docs/board.md
    build/regcc compile examples/ffn.rcg -D M=1 -o "$work/ffn.rcb" >/dev/null
    head -c 1536 /dev/zero | build-runtime/run_bundle "$work/ffn.rcb" >/dev/null
}

by_both() {
    doc_commands install docs/install.md
    /usr/local/bin/regcc virtual --strict -- /usr/local/bin/regcc check examples/ffn.rcg -D M=4 --device rknpu
}

by_apt() {
    local needs
    installed_files >"$work/before"
    apt-get install ./build/packages/regcc-runtime_*.deb
    needs=$(dpkg-query --show --showformat '${Depends}' regcc-runtime)
    if [[ $needs != *libdrm2* || $needs =~ regcc|jansson|protobuf|png|jpeg|exif || $(dpkg -L regcc-runtime) == */bin* ]]; then
        fail "the runtime's package must hold no tool, and need libdrm but not the compiler; it needs $needs"
    fi
    [[ $(ldconfig -p) == *libregcc-runtime.so.0* ]] || fail "the runtime's package did not run ldconfig"
    apt-get install ./build/packages/*.deb
    tests/install/check.sh /usr Ninja
    apt-get purge regcc regcc-dev regcc-runtime
    installed_files | diff "$work/before" - || fail "removing the packages did not restore /usr"
}

# With a function's name, this script runs it over a throwaway copy of the system, in a mount namespace of its own.
if [ "${1:-}" = --in-overlay ]; then
    [ "$(readlink /proc/$$/ns/mnt)" != "$(readlink /proc/$PPID/ns/mnt)" ] || fail "run the tier with no argument"
    mount -t tmpfs changes "$2"
    for folder in etc usr var; do
        mkdir "$2/$folder"{,.work}
        mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$2/$folder,workdir=$2/$folder.work" /$folder
    done
    quiet_apt "$work"
    "$3"
    exit
fi

need_packages "${BUILD_PACKAGES[@]}" "${INSTALL_PACKAGES[@]}"
build_targets regcc-installable

# The tree is moved, so nothing in it can rely on the prefix.
cmake --install build --prefix "$work/first" >/dev/null
mv "$work/first" "$work/prefix"
tests/install/check.sh "$work/prefix" "Unix Makefiles"

if ! unshare --mount true; then
    echo "notice: the .deb files and the docs' commands that install were not tried, as that takes root and mounts" >&2
    exit
fi
rm -rf build/packages
mkdir "$work/changes"
for way in by_cmake by_both by_apt; do
    unshare --mount bash .ci/63-install.sh --in-overlay "$work/changes" $way
done
