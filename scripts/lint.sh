#!/usr/bin/env bash
# Runs the formatters' checks, the linters and mypy. It needs what scripts/test.sh installs.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
export GLIBC_TUNABLES=$compiler_tunables

lint_formats_and_scripts() {
  find include src tests examples bench \( -name '*.cpp' -o -name '*.h' -o -name '*.c' \) -print0 |
    xargs -0 -n 64 -P "$(nproc)" clang-format-19 --dry-run --Werror
  shellcheck -x scripts/*.sh .ci/run
  "$tools/venv/bin/ruff" format --check --quiet .
  "$tools/venv/bin/ruff" check --quiet .
}

# tidy_targets LOG [OPTIONS...] PATTERN
# Most of clang-tidy's time goes into the standard headers, so it reads each target as one unit.
# Release 22 only parses them, which makes it several times faster than 19.
tidy_targets() {
  run-clang-tidy-22 -quiet -p build-lint -j "$(nproc)" -config-file .clang-tidy "${@:2}" >"build-lint/$1" 2>&1 ||
    { grep -v 'warnings generated' "build-lint/$1"; exit 1; }
}

# The bridge is compiled on the user's machine, against PyTorch's headers.
tidy_bridge() {
  local torch=$tools/torch/2.14.1/include bridge=src/adapters/torch/bridge
  [[ -d $torch ]] || return 0
  printf '#include "%s.cpp"\n' sites observer services simulated_device >build-lint/bridge.cpp
  local tidy=(clang-tidy-22 --quiet --config-file=.clang-tidy --header-filter=adapters/torch/bridge
    --checks=-bugprone-forward-declaration-namespace)
  local flags=(-Wall "-I$bridge" -isystem "$torch" -isystem "$torch"/python3.*)
  "${tidy[@]}" "$bridge/python_frames.c" -- "${flags[@]}"
  "${tidy[@]}" build-lint/bridge.cpp -- -std=c++20 -DKAUTOPSY_HAS_DISTRIBUTED "${flags[@]}"
}

lint_formats_and_scripts
configure lint
# All but the last of these use only one core.
"$tools/venv/bin/mypy" &
parts=($!)
tidy_bridge &
parts+=($!)
# NVIDIA's header declares these functions, with parameters that are not named in our style.
tidy_targets cudart.log -checks=-readability-inconsistent-declaration-parameter-name kautopsy_cudart &
parts+=($!)
tidy_targets targets.log '^(?!.*kautopsy_cudart)' &
parts+=($!)
status=0
for part in "${parts[@]}"; do wait "$part" || status=1; done
((status == 0)) && echo "lint: clean"
