#!/usr/bin/env bash
# Measures the figures in docs/reference/benchmarks.md. Run it on an idle machine.
# `scripts/bench.sh NAME [ARGUMENTS]` runs only bench/NAME.py.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}" oclgrind
install_torch_releases
install_msprobe
install_python_tools
install_cuda_packages
install_triton_releases
install_openmm
build release -DKAUTOPSY_TESTS=ON
if (($# > 0)); then
  /usr/bin/python3 "$root/bench/$1.py" "${@:2}"
else
  for name in measure scan tasks check pytorch replicas simulator nvcc cuda compare report; do /usr/bin/python3 "$root/bench/$name.py"; done
fi
