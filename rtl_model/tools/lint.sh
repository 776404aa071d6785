#!/usr/bin/env bash
# Lints each block with Verilator, synthesizes it with Yosys, and prints its size. A warning or a
# latch fails. Arrays stay memories, as they would be RAMs or register files on a chip.
# usage: lint.sh FOLDER_OF_HBL_SVH
set -euo pipefail
generated=$1
rtl=$(dirname "${BASH_SOURCE[0]}")/../rtl

synthesize() {
  yosys -q -e '.*' -p "
    read_verilog -sv -defer -I$generated $(echo "$rtl"/*.sv)
    hierarchy -check -top $1
    proc
    select -assert-none t:\$dlatch t:\$adlatch t:\$dlatchsr t:\$sr
    synth -flatten -top $1 -run :fine
    check -assert
    opt -fast -full; techmap; opt -fast
    memory_unpack
    tee -q -o /dev/stdout stat"
}

printf '%-12s %8s %11s %12s\n' block gates flip-flops 'memory bits'
for block in qp_context wqe_fetch mmu cq_writer; do
  verilator --lint-only -Wall --assert "-I$generated" -y "$rtl" "$rtl/$block.sv"
  synthesize "$block" | awk -v block="$block" '
    /Number of memory bits/ { bits = $NF }
    $1 ~ /^\$_.*DFF/ { flops += $2; next }
    $1 ~ /^\$_/ { gates += $2 }
    END { printf "%-12s %8d %11d %12d\n", block, gates, flops, bits }'
done

# Mapping the whole port to gates takes minutes, so it is only elaborated and checked.
verilator --lint-only -Wall --assert "-I$generated" -y "$rtl" -y "$rtl/port" "$rtl/port/port.sv"
yosys -q -e '.*' -p "
  read_verilog -sv -defer -I$generated -I$rtl $(echo "$rtl"/*.sv "$rtl"/port/*.sv)
  hierarchy -check -top port
  proc -noopt
  select -assert-none t:\$dlatch t:\$adlatch t:\$dlatchsr t:\$sr
  opt_clean; flatten; check -assert"
