#!/usr/bin/env bash
# Lets Yosys draw mutants of each block, and runs `hblsim stress` on each. One plug-in holds all the
# mutants of a block, and $MUTANT selects one; 0 is the block as it is, which must pass. It fails
# if a mutant survives that survivors.txt does not explain, or if under 98% of those that break
# the contract are caught.
# usage: mutants.sh BUILD_FOLDER WORK_FOLDER [BLOCK...]
set -euo pipefail
build=$(realpath "$1")
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
mkdir -p "$2"
cd "$2"
blocks=("${@:3}")
((${#blocks[@]} != 0)) || blocks=(qp_context wqe_fetch mmu cq_writer)
mutants_per_block=64

# Shows the command's output only if it fails.
quietly() {
  "$@" >log 2>&1 || { cat log >&2; exit 1; }
}

# Writes BLOCK.mutants, which has a line for each, and BLOCK.v. Clocks are left alone, and so are
# the ports that a memory without a read clock does not use.
mutate() {
  quietly yosys -p "
    read_verilog -sv -defer -DHBL_FIRST_INDEX -I$build/include/rtl $(echo rtl/*.sv)
    hierarchy -top $1; proc; flatten; opt -full; wreduce; opt -full
    memory -nomap -nordff -nowiden; memory_narrow; opt_clean -purge
    mutate -list $((2 * mutants_per_block)) -seed 1 -o $1.drawn; write_rtlil $1.il"
  awk -v most=$mutants_per_block '!/-port (CLK|.._CLK|RD_EN|RD_.RST) / && ++n <= most' \
    "$1.drawn" >"$1.mutants"
  awk '{ print $0, "-ctrl mutant 8", NR }' "$1.mutants" >"$1.ys"
  quietly yosys -p "read_rtlil $1.il; script $1.ys; delete -port w:mutant; write_verilog -noattr $1.new"
  # shellcheck disable=SC2016
  sed -i 's/^ *wire \[7:0\] mutant;/reg [7:0] mutant; initial mutant = $c8("atoi(getenv(\\"MUTANT\\"))");/' "$1.new"
  cmp -s "$1.new" "$1.v" || cp "$1.new" "$1.v"
}

stress() {
  rm -rf out
  MUTANT=$2 "$build/bin/hblsim" stress --fail-fast --no-shrink --out out --rtl "$1=build/$1.so"
}

cp -r "$here/../../rtl_model/rtl" .
printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(mutants CXX)' \
  'find_package(HblsimRtl REQUIRED)' >CMakeLists.txt
for block in "${blocks[@]}"; do
  mutate "$block"
  echo "hblsim_add_rtl_plugin($block TOP $block SOURCES $block.v VERILATOR_ARGS -Wno-fatal" \
    "--trace-depth 1 --trace-max-width 1)" >>CMakeLists.txt
done
quietly cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$build"
quietly ninja -C build -j "$(nproc)"

declare -A count=([caught]=0 [same]=0 [legal]=0 [missed]=0 [UNEXPLAINED]=0)
for block in "${blocks[@]}"; do
  quietly stress "$block" 0
  number=0
  while read -r _ _ mode _ _ _ cell _ port _ bit _; do
    mutant="$block $((++number)) $mode $cell.${port}[$bit]"
    # A refusal to run would fail too, so it takes a failed case; and a broken plug-in would crash.
    if ! stress "$block" $number >log 2>&1 &&
      grep -s '<failure' out/junit.xml | grep -v 'type="crash"' >failures; then
      verdict=caught
    else
      verdict=$(grep -A1 -xF "$mutant" "$here/survivors.txt" | sed -n '2s/^ *\([a-z]*\):.*/\1/p') ||
        verdict=UNEXPLAINED
    fi
    ((++count[$verdict]))
    printf '%-11s %s\n' "$verdict" "$mutant"
  done <"$block.mutants"
done
for verdict in caught same legal missed UNEXPLAINED; do echo "$verdict: ${count[$verdict]}"; done
((count[UNEXPLAINED] == 0 && 100 * count[caught] >= 98 * (count[caught] + count[missed])))
