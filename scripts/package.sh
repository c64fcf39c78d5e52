#!/usr/bin/env bash
# Writes two archives to dist/: kautopsy, which runs from any folder, and the device suite that tests it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}" "${test_packages[@]}" patchelf xz-utils
build release -DKAUTOPSY_TESTS=ON
cd "$root"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
prefix=$stage/kautopsy
bundle=$prefix/lib/kautopsy/bundled

# Every system has these, or they belong to its drivers.
is_of_system() {
  [[ $1 =~ ^(ld-linux.*|libc|libm|libdl|libpthread|librt|libgcc_s|libstdc\+\+|libOpenCL|libcuda|libkautopsy.*)\.so ]]
}

# Under a name of ours, a library is never taken for the watched program's own copy.
bundle_needs_of() {
  local file=$1 needed source package
  for needed in $(patchelf --print-needed "$file"); do
    is_of_system "$needed" && continue
    if [[ ! -e $bundle/kautopsy-$needed ]]; then
      source=$(realpath "$(c++ -print-file-name="$needed")")
      package=$(dpkg-query -S "*/${source##*/}" | head -1 | cut -d: -f1)
      install -D "$source" "$bundle/kautopsy-$needed"
      install -D -m 644 "/usr/share/doc/$package/copyright" "$prefix/share/doc/kautopsy/licences/$package"
      patchelf --set-soname "kautopsy-$needed" "$bundle/kautopsy-$needed"
      bundle_needs_of "$bundle/kautopsy-$needed"
    fi
    patchelf --replace-needed "$needed" "kautopsy-$needed" "$file"
    local path
    path=\$ORIGIN/$(realpath --relative-to="${file%/*}" "$bundle")
    [[ :$(patchelf --print-rpath "$file"): == *":$path:"* ]] || patchelf --add-rpath "$path" "$file"
  done
}

binaries_in() {
  find "$@" -name CMakeFiles -prune -o -type f -exec file -F '' {} + | awk '/ELF.*(executable|shared object)/ { print $1 }'
}

cmake --install build --strip --prefix "$prefix" >/dev/null
# With Clang's libraries it would be ten times the size of the rest.
rm "$prefix/lib/kautopsy/kautopsy-instrument"
for file in $(binaries_in "$prefix"); do bundle_needs_of "$file"; done

suite=$stage/kautopsy-device-suite
mkdir "$suite"
cp -r --parents README.md pyproject.toml scripts/{test.sh,common.sh,device_suite.py} bench/*.py examples \
  tests/{e2e,programs,samples} "$suite"
find "$suite" -name __pycache__ -prune -exec rm -r {} +
for file in $(binaries_in build/{tests,bench,examples}); do
  [[ $file =~ (_tests|/planted.so|/late_.*|/inductor/.*|bench/(scan|distance))$ ]] || cp --parents "$file" "$suite"
done

mkdir -p dist
for name in kautopsy kautopsy-device-suite; do
  tar -C "$stage" --owner=0 --group=0 -I 'xz -2' -cf "dist/$name-$(uname -m).tar.xz" "$name"
done
ls -lh dist
