# shellcheck shell=bash
# shellcheck source=tests/packages.sh
. "$(dirname "${BASH_SOURCE[0]}")/../tests/packages.sh"

# fetch FOLDER REPOSITORY PATH SHA256: downloads a file from Hugging Face, unless the folder has it.
# It takes its name only when it is whole and is the one expected.
fetch() {
    local file=$1/${3##*/}
    [ ! -f "$file" ] || return 0
    need_packages curl ca-certificates
    echo "Fetching $file" >&2
    curl --fail --location --progress-bar --create-dirs --output "$file.part" \
        "https://huggingface.co/$2/resolve/main/$3"
    if [ "$(sha256sum <"$file.part")" != "$4  -" ]; then
        echo "error: $file.part has the wrong checksum; try again, or rename it to $file if you trust it" >&2
        exit 1
    fi
    mv "$file.part" "$file"
}
