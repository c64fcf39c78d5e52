#!/usr/bin/env bash
# Runs the formatters' checks, the linters and mypy. It needs what scripts/test.sh installs.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
export GLIBC_TUNABLES=$compiler_tunables

find include src tests examples bench \( -name '*.cpp' -o -name '*.h' -o -name '*.c' \) -print0 |
  xargs -0 -n 64 -P "$(nproc)" clang-format-19 --dry-run --Werror
shellcheck -x scripts/*.sh .ci/run
"$tools/venv/bin/ruff" format --check --quiet .
"$tools/venv/bin/ruff" check --quiet .
"$tools/venv/bin/mypy"

# Release 22 of clang-tidy only parses the standard headers, which makes it several times faster than 19.
configure lint
/usr/bin/python3 scripts/tidy.py "$tools/tidied" "$tools/torch/2.14.1/include"
echo "lint: clean"
