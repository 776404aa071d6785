#!/usr/bin/env bash
# man_pages.sh FOLDER PROGRAM...: writes a page for each program, and one for each of its commands.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
folder=$1
shift

# write_page PROGRAM [COMMAND]. A program's own page ends with the sections in PROGRAM.man.
write_page() {
  local name=${1##*/}${2:+-$2}
  {
    "$@" --help | awk -v name="$name" -v version="$("$1" --version)" \
      -v date="$(date -u -r "$1" +%F)" -f "$here/help_to_man.awk"
    if (($# == 1)); then cat "$here/$name.man"; else printf '.SH SEE ALSO\n.BR %s (1)\n' "${1##*/}"; fi
  } | gzip -9n >"$folder/$name.1.gz"
}

rm -rf "$folder"
mkdir -p "$folder"
for program; do
  write_page "$program"
  for command in $("$program" --help | awk '/^[^ ]/ { on = /^Subcommands:/ } on && /^  [^ ]/ { print $1 }'); do
    write_page "$program" "$command"
  done
done
