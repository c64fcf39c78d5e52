#!/usr/bin/env bash
# Measures the figures in docs/benchmarks.md. Arguments go to bench/measure.py. Run it on an idle machine.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}"
build release -DKAUTOPSY_TESTS=ON
/usr/bin/python3 "$root/bench/measure.py" "$@"
