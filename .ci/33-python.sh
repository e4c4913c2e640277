#!/usr/bin/env bash
# All Python.
# shellcheck source=.ci/lib.sh
. "$(dirname "$0")/lib.sh"

mapfile -t files < <(sources '*.py')

need_packages python3-venv
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet ruff==0.6.9 mypy==1.11.2
"$venv/bin/ruff" check --no-cache "${files[@]}"
"$venv/bin/ruff" format --no-cache --check --line-length 110 "${files[@]}"
"$venv/bin/mypy" --cache-dir "$venv/cache" --disallow-untyped-defs --ignore-missing-imports "${files[@]}"
