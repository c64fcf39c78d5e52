#!/usr/bin/env bash
# Runs the formatters' checks, the linters and mypy. It needs what scripts/test.sh installs.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
export GLIBC_TUNABLES=$compiler_tunables

find include src tests examples bench \( -name '*.cpp' -o -name '*.h' -o -name '*.c' \) -print0 |
  xargs -0 clang-format-19 --dry-run --Werror
shellcheck -x scripts/*.sh .ci/run
"$tools/venv/bin/ruff" format --check --quiet .
"$tools/venv/bin/ruff" check --quiet .
"$tools/venv/bin/mypy"

# Most of clang-tidy's time goes into the standard headers, so it reads each target as one unit.
# Release 22 only parses them, which makes it several times faster than 19.
configure lint
tidy_targets() {
  run-clang-tidy-22 -quiet -p build-lint -j "$(nproc)" -config-file .clang-tidy "$@" >build-lint/log 2>&1 ||
    { grep -v 'warnings generated' build-lint/log; exit 1; }
}
tidy_targets '^(?!.*kautopsy_cudart)'
# NVIDIA's header declares these functions, with parameters that are not named in our style.
tidy_targets -checks=-readability-inconsistent-declaration-parameter-name kautopsy_cudart

# The bridge is compiled on the user's machine, against PyTorch's headers.
torch=$tools/torch/2.14.1/include
if [[ -d $torch ]]; then
  bridge=src/adapters/torch/bridge
  printf '#include "%s.cpp"\n' sites observer services simulated_device >build-lint/bridge.cpp
  tidy=(clang-tidy-22 --quiet --config-file=.clang-tidy --header-filter=adapters/torch/bridge
    --checks=-bugprone-forward-declaration-namespace)
  flags=(-Wall "-I$bridge" -isystem "$torch" -isystem "$torch"/python3.*)
  "${tidy[@]}" "$bridge/python_frames.c" -- "${flags[@]}"
  "${tidy[@]}" build-lint/bridge.cpp -- -std=c++20 -DKAUTOPSY_HAS_DISTRIBUTED "${flags[@]}"
fi
echo "lint: clean"
