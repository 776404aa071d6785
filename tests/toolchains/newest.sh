#!/usr/bin/env bash
# Builds and tests in FOLDER, with the newest Verilator and fmt that conda-forge has.
# usage: newest.sh FOLDER [CTEST_ARG...]
set -euo pipefail
folder=$1
shift
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

rm -rf "$folder"/{verilator,fmt}
micromamba create -q -y -c conda-forge -p "$folder/verilator" verilator
micromamba create -q -y -c conda-forge -p "$folder/fmt" --no-deps fmt

# Only these two are seen, and not the compiler and Python that come with Verilator.
mkdir -p "$folder/bin"
ln -sf "$folder"/verilator/bin/verilator* "$folder/bin"
export PATH=$folder/bin:$PATH CMAKE_PREFIX_PATH=$folder/fmt
export PKG_CONFIG_PATH=$folder/fmt/lib/pkgconfig LD_LIBRARY_PATH=$folder/fmt/lib
verilator --version
echo "fmt $(pkg-config --modversion fmt)"

cmake --preset default -B "$folder/build"
ninja -C "$folder/build" -j "$(nproc)"
ctest --test-dir "$folder/build" -j "$(nproc)" --output-on-failure --no-tests=error \
  --label-exclude long "$@"
