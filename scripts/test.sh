#!/usr/bin/env bash
# Installs what is missing, builds, lints and tests. With an argument:
#   quick          only builds, and runs the tests that need no driver: unit tests, stored runs, links
#   all            also the slow tests, and the others with warm caches and on every driver
#   asan, tsan     tests that preset
#   device [ARGS]  tests an installed copy on this machine's accelerator, and installs nothing
set -euo pipefail
[[ ${1:-} != device ]] || exec python3 "$(dirname "$0")/device_suite.py" "${@:2}"
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
preset=${1:-release}
if [[ $preset == quick ]]; then
  cd "$root"
  grep -qs '^KAUTOPSY_TESTS:BOOL=ON' build/CMakeCache.txt || configure release -DKAUTOPSY_TESTS=ON
  GLIBC_TUNABLES=$compiler_tunables cmake --build --preset release -j "$(nproc)" --target kautopsy unit_tests
  ctest --preset release -R '^unit$'
  exec /usr/bin/python3 -m pytest -q tests/e2e/test_{stored_runs,manual}.py -k 'stored_runs or links'
fi
if [[ $preset == all ]]; then
  preset=release
  ((EUID != 0)) || install_old_system
  install_torch_npu
  export PYTEST_ADDOPTS="--all ${PYTEST_ADDOPTS:-}"
fi

install_everything
build "$preset" -DKAUTOPSY_TESTS=ON
cd "$root"
if [[ $preset == release ]]; then
  scripts/lint.sh
  # The C API's threads are tested under the thread sanitizer every time, which needs only these.
  configure tsan
  cmake --build --preset tsan -j "$(nproc)" --target kautopsy_probe graph_runtime c_api
  export TSAN_BUILD=$root/build-tsan
fi
ctest --preset "$preset" --verbose
