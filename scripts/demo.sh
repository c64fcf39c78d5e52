#!/usr/bin/env bash
# Installs what is missing, builds kautopsy, and shows the autopsy of a program that crashes.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}"
build release
cd "$root"
ulimit -c 0

printf '\n$ build/bin/kautopsy run -- build/examples/histogram\n'
status=0
build/bin/kautopsy run -- build/examples/histogram 2>&1 || status=$?
# The program's own status is passed on, and it is meant to die of SIGSEGV.
if ((status != 139)); then
  echo "The example was expected to crash, but its status is $status; try build/bin/kautopsy doctor" >&2
  exit 1
fi
