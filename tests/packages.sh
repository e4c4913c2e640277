# shellcheck shell=bash
# Sourced by the scripts that set a machine up: the packages that regcc needs, and how to get them.

# shellcheck disable=SC2034
{
    BUILD_PACKAGES=(gcc libc6-dev make cmake pkg-config flex bison libjansson-dev libdrm-dev libxxhash-dev)
    TEST_PACKAGES=(libcmocka-dev)
    BENCH_PACKAGES=(libopenblas-dev)
}

# need_packages NAME..: installs those that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "notice: this system has no apt, so make sure that it has its own form of: $*" >&2
        return
    fi
    local package missing=() sudo=()
    for package; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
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
    # One dead third-party source fails the update, yet the install may not need it.
    "${sudo[@]}" apt-get update -qq >&2 || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
