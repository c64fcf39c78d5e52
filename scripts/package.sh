#!/usr/bin/env bash
# Writes the wheels, the archives, the .deb and the device suite to dist/. See docs/reference/install.md.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}" xz-utils
cd "$root"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
machine=$(uname -m)
instrumenter=lib/kautopsy/kautopsy-instrument
rm -rf dist
mkdir dist

scripts/portable.sh "$stage/kautopsy"
# With Clang it is several times the size of the rest, so it is packed apart.
install -D "$stage/kautopsy/$instrumenter" "$stage/check/kautopsy/$instrumenter"
rm "$stage/kautopsy/$instrumenter"
build release -DKAUTOPSY_TESTS=ON

# archive NAME PARENT FOLDER
archive() {
  tar -C "$2" --owner=0 --group=0 -I 'xz -2 -T0' -cf "dist/$1-$machine.tar.xz" "$3"
}

make_wheels() {
  local python=$tools/venv/bin/python tag=manylinux_2_28_$machine main check version
  "$python" -m pip install -q auditwheel==6.4.2 wheel==0.45.1
  # Only the metadata and the Python package come from the usual build.
  "$python" -m pip wheel -q --no-deps --config-settings wheel.cmake=false -w "$stage/pure" .
  "$python" -m wheel unpack -d "$stage/unpacked" "$stage"/pure/*.whl >/dev/null
  main=$(echo "$stage"/unpacked/kautopsy-*)
  version=${main##*-}
  cp -rL "$stage/kautopsy" "$main/kautopsy/native"
  # pip writes its own, and this one would be a second copy of the command.
  rm "$main/kautopsy/native/bin/kautopsy-nvcc"
  # A wheel has no links, and a copy of a library would be loaded as a second one. These only need the real one.
  for link in $(cd "$stage/kautopsy" && find lib/kautopsy -type l); do
    # shellcheck disable=SC2016
    cc -shared -nostdlib -Wl,--no-as-needed,-rpath,'$ORIGIN' "$stage/kautopsy/$link" -o "$main/kautopsy/native/$link"
  done
  mkdir -p "$main/kautopsy-$version.data/data/share"
  mv "$main"/kautopsy/native/share/{man,bash-completion} "$main/kautopsy-$version.data/data/share"

  check=$stage/unpacked/check
  install -D "$stage/check/kautopsy/$instrumenter" "$check/kautopsy_check/${instrumenter##*/}"
  touch "$check/kautopsy_check/__init__.py"
  local facts=$check/kautopsy_check-$version.dist-info
  mkdir -p "$facts/licenses"
  cp -r LICENSE "$stage/kautopsy/share/doc/kautopsy/licences" "$facts/licenses"
  printf '%s\n' "Metadata-Version: 2.1" "Name: kautopsy-check" "Version: $version" "License: Apache-2.0" \
    "Summary: The instrumenter behind kautopsy check" "Requires-Dist: kautopsy==$version" >"$facts/METADATA"
  for facts in "$main"/*.dist-info "$check"/*.dist-info; do
    printf '%s\n' "Wheel-Version: 1.0" "Generator: kautopsy" "Root-Is-Purelib: false" "Tag: py3-none-$tag" >"$facts/WHEEL"
    "$python" -m wheel pack -d dist "${facts%/*}" >/dev/null
  done
}

make_device_suite() {
  local suite=$stage/kautopsy-device-suite file
  mkdir "$suite"
  cp -r --parents README.md pyproject.toml scripts/{test.sh,common.sh,device_suite.py} bench/*.py examples \
    tests/{e2e,programs,samples} "$suite"
  find "$suite" -name __pycache__ -prune -exec rm -r {} +
  for file in $(binaries_in build/{tests,bench,examples}); do
    [[ $file =~ (_tests|/planted.so|/late_.*|/inductor/.*|bench/(scan|distance))$ ]] || cp --parents "$file" "$suite"
  done
  archive kautopsy-device-suite "$stage" kautopsy-device-suite
}

make_wheels
make_device_suite
archive kautopsy "$stage" kautopsy
archive kautopsy-check "$stage/check" kautopsy
cpack --config build/CPackConfig.cmake -B "$stage/deb" >/dev/null
mv "$stage"/deb/*.deb dist
ls -lh dist
