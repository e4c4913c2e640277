# shellcheck shell=bash
# Sourced by the scripts that set a machine up: the packages that regcc needs, and how to get them.

# shellcheck disable=SC2034
{
    BUILD_PACKAGES=(gcc libc6-dev make cmake flex bison libjansson-dev libdrm-dev libxxhash-dev
        libonnx-dev protobuf-c-compiler libprotobuf-c-dev libpng-dev libturbojpeg0-dev libexif-dev)
    TEST_PACKAGES=(libcmocka-dev libonnx-testdata)
    INSTALL_PACKAGES=(dpkg-dev file groff-base ninja-build pkg-config)
    SOUND_PACKAGES=(libsndfile1-dev libsamplerate0-dev)
    BENCH_PACKAGES=(libopenblas-dev)
    REPORT_PACKAGES=(chromium chromium-driver curl jq graphviz)
    FUZZ_PACKAGES=(clang-14 libclang-rt-14-dev ninja-build)
    CROSS_PACKAGES=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross make cmake libxxhash-dev libdrm-dev:arm64)
    CROSS_TEST_PACKAGES=(qemu-user libcmocka-dev:arm64 libjansson-dev:arm64 libprotobuf-c-dev:arm64
        libpng-dev:arm64 libturbojpeg0-dev:arm64 libexif-dev:arm64)
}

# need_packages NAME..: installs those that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "notice: this system has no apt, so make sure that it has its own form of: $*" >&2
        return
    fi
    local package native missing=() sudo=()
    native=$(dpkg --print-architecture)
    for package; do
        # A bare name would match the copy for another architecture too.
        dpkg-query --show --showformat '${db:Status-Status} ${Architecture}\n' "$package" 2>/dev/null |
            grep -xE "installed (all|$native|${package##*:})" >/dev/null || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ "$(id -u)" != 0 ]; then
        if ! command -v sudo >/dev/null; then
            echo "error: packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        sudo=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    [[ ${missing[*]} != *:arm64* ]] || "${sudo[@]}" dpkg --add-architecture arm64
    # One dead third-party source fails the update, yet the install may not need it.
    "${sudo[@]}" apt-get update -qq >&2 || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
