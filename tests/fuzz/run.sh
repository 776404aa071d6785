#!/usr/bin/env bash
# usage: run.sh FUZZER FOLDER SECONDS [LIBFUZZER-FLAG...]
# FOLDER keeps the corpus from run to run, and takes any input that finds a fault.
set -euo pipefail
fuzzer=$1 folder=$2 seconds=$3
shift 3

mkdir -p "$folder/corpus"
# A fuzzer that crashes cannot clean up.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
# Two of the targets fork, which costs in proportion to the memory held.
export ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=10 UBSAN_OPTIONS=print_stacktrace=1

# More than a few edits leave nothing of a recording's work.
[[ $fuzzer == *recordings ]] && bytes=96 || bytes=512

time "$fuzzer" "$folder/corpus" -artifact_prefix="$folder/" -max_total_time="$seconds" \
  -max_len="$bytes" -len_control=0 -timeout=30 -malloc_limit_mb=512 -detect_leaks=0 \
  -close_fd_mask=3 -print_final_stats=1 -print_funcs=0 "$@"
