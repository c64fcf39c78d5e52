#!/usr/bin/env bash
# Installs what is missing, builds, lints and tests. `scripts/test.sh asan` or `tsan` tests that preset.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
preset=${1:-release}

install_everything
build "$preset" -DKAUTOPSY_TESTS=ON
cd "$root"
[[ $preset != release ]] || scripts/lint.sh
ctest --preset "$preset" --verbose
