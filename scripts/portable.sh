#!/usr/bin/env bash
# portable.sh PREFIX: installs a kautopsy there that runs from any folder, on any Linux with glibc 2.28 or later.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
prefix=$1
toolchain=$tools/portable
folder=$root/build-portable
chosen=$folder/dependencies
bundle=$prefix/lib/kautopsy/bundled
licences=$prefix/share/doc/kautopsy/licences
multiarch=$(cc -print-multiarch)

install_packages "${build_packages[@]}" file
install_python_tools
install_cuda_packages
install_portable_toolchain

# The releases that the tests run with, and without the rest of /usr/include. Whatever is loaded into the
# watched program is linked statically and hidden, so that it cannot clash with that program's own copies.
mkdir -p "$chosen"/{include,lib}
ln -sf /usr/include/{CL,CLI,fmt,hwy,minizip,nlohmann,protozero,rapidjson,spirv,pcre2.h,xxhash.h,yaml.h} "$chosen/include"
ln -sf "/usr/lib/$multiarch"/lib{minizip,pcre2-8,xxhash,yaml}.a "$toolchain"/lib/lib{z,zstd}.a "$chosen/lib"

compiler=$toolchain/bin/$(uname -m)-conda-linux-gnu
CC=$compiler-gcc CXX=$compiler-g++ configure release -B "$folder" -DKAUTOPSY_PORTABLE=ON -DKAUTOPSY_WERROR=OFF \
  -DCMAKE_PREFIX_PATH="$chosen;$toolchain" -DLLVM_22_CONFIG="$toolchain/bin/llvm-config"
GLIBC_TUNABLES=$compiler_tunables cmake --build "$folder" -j "$(nproc)" -- -k 0
cmake --install "$folder" --strip --prefix "$prefix" >/dev/null

patchelf() { "$toolchain/bin/patchelf" "$@"; }

# Every system has these, or they belong to its drivers.
is_of_system() {
  [[ $1 =~ ^(ld-linux.*|libc|libm|libdl|libpthread|librt|libgcc_s|libOpenCL|libkautopsy.*)\.so ]]
}

# The command needs those with which it reads debug information, and the probe needs libunwind.
bundle_needs_of() {
  local file=$1 needed paths
  paths=$(patchelf --print-rpath "$file" | tr : '\n' | grep '^[$]ORIGIN' || true)
  for needed in $(patchelf --print-needed "$file"); do
    is_of_system "$needed" && continue
    if [[ ! -e $bundle/kautopsy-$needed ]]; then
      install -D -s "$toolchain/lib/$needed" "$bundle/kautopsy-$needed"
      patchelf --set-soname "kautopsy-$needed" "$bundle/kautopsy-$needed"
      bundle_needs_of "$bundle/kautopsy-$needed"
    fi
    patchelf --replace-needed "$needed" "kautopsy-$needed" "$file"
    paths+=$'\n$ORIGIN/'$(realpath --relative-to="${file%/*}" "$bundle")
  done
  patchelf --remove-rpath "$file"
  [[ -z $paths ]] || patchelf --set-rpath "$(sort -u <<<"$paths" | grep . | paste -sd:)" "$file"
}

for file in $(binaries_in "$prefix"); do bundle_needs_of "$file"; done

# No build of libunwind can be linked into a library, so its symbols get names of ours instead.
unwinder=$(echo "$bundle"/kautopsy-libunwind.so.*)
nm -Dj --defined-only "$unwinder" | sed 's/.*/& kautopsy_&/' >"$folder/renamed"
patchelf --rename-dynamic-symbols "$folder/renamed" "$unwinder" "$prefix/lib/kautopsy/libkautopsy-probe.so"

for package in libcli11-dev libfmt-dev libhwy-dev libjs-chart.js libminizip-dev libpcre2-dev libprotozero-dev \
  libxxhash-dev libyaml-dev nlohmann-json3-dev opencl-c-headers rapidjson-dev spirv-headers; do
  install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/${package%-dev}"
done
for package in bzip2 clangdev elfutils liblzma libunwind llvmdev zlib zstd; do
  unpacked=$(grep -o '"extracted_package_dir": "[^"]*' "$toolchain/conda-meta/$package"-[0-9]*.json | cut -d '"' -f 4)
  cp -rT "$unpacked/info/licenses" "$licences/$package"
done
cp -rT "$toolchain/share/licenses/libstdc++" "$licences/libstdc++"
