#!/usr/bin/env bash
# Plants each bug of bugs.txt in a copy of the RTL, builds it as a plug-in, and fails unless
# `hblsim stress` catches it. The RTL as it is must pass the same seeds.
# usage: plant_bugs.sh BUILD_FOLDER [SEEDS [BUGS_FILE]]
set -euo pipefail
build=$(realpath "$1")
seeds=${2-1-200}
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
bugs=$(realpath "${3-$here/bugs.txt}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(bugs CXX)' \
  'find_package(HblsimRtl REQUIRED)' >CMakeLists.txt
blocks=() titles=()
while read -r block file title && read -r _ old && read -r _ new; do
  bug=bug${#blocks[@]}
  cp -r "$here/../../rtl_model/rtl" "$bug"
  text=$(<"$bug/$file")
  if [[ $text != *"$old"* || $text == *"$old"*"$old"* ]]; then
    echo "$file must have this exactly once: $old" >&2
    exit 1
  fi
  printf '%s\n' "${text/"$old"/"$new"}" >"$bug/$file"
  echo "hblsim_add_rtl_plugin($bug TOP $block SOURCES $bug/$block.sv INCLUDE_DIRS $bug)" >>CMakeLists.txt
  blocks+=("$block") titles+=("$title")
done < <(grep -v -e '^#' -e '^$' "$bugs")

# Shows the command's output only if it fails.
quietly() {
  "$@" >log 2>&1 || { cat log >&2; exit 1; }
}
stress() {
  "$build/bin/hblsim" stress --seeds "$seeds" --fail-fast --no-shrink --out out --rtl "$1"
}

quietly cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$build"
quietly ninja -C build -j "$(nproc)"
quietly stress all

caught=0
for i in "${!blocks[@]}"; do
  verdict=MISSED
  rm -rf out
  # A refusal to run would fail too, so it takes a failed case; and a broken plug-in would crash.
  if ! stress "${blocks[i]}=build/bug$i.so" >log 2>&1 &&
    grep -s '<failure' out/junit.xml | grep -v 'type="crash"' >failures; then
    verdict=caught
    ((++caught))
  fi
  printf '%-7s %-11s %s\n' "$verdict" "${blocks[i]}" "${titles[i]}"
done
echo "caught: $caught of ${#blocks[@]}"
((caught == ${#blocks[@]}))
