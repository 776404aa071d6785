# shellcheck shell=bash
# Bash completion for hblsim and hbl_perf. It asks the program's --help, and falls back to file names.

# Prints the words that may follow $1, from the help on standard input.
_hblsim_words() {
  awk -v previous="$1" -v current="$2" '
    /^[^ ]/ { commands = /^Subcommands:/ }
    commands && /^  [^ ]/ { words = words $1 "\n" }
    /^  -/ {
      count = split($1, names, ",")
      for (i = 1; i <= count; ++i) {
        if (current ~ /^-/) words = words names[i] "\n"
        if (names[i] == previous && $0 ~ /^  [^ ]+ [^ ]/) value = $2
      }
    }
    END {
      if (value == "") { printf "%s", words; exit }
      # Choices stand in braces, or in lower case between bars.
      if (sub(/.*[{]/, "", value)) { sub(/[}].*/, "", value); gsub(/,/, "|", value) }
      count = split(value, names, "|")
      for (i = 1; i <= count; ++i) if (names[i] ~ /^[a-z0-9]+$/) print names[i]
    }'
}

_hblsim() {
  local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local i start=0 command=() help
  COMPREPLY=()

  # After "--", and after each ":" there, comes another program's command line.
  for ((i = 1; i < COMP_CWORD; ++i)); do
    if [[ ${COMP_WORDS[i]}$start == --0 || (${COMP_WORDS[i]} == : && $start != 0) ]]; then
      start=$((i + 1))
    fi
  done
  if ((start > 0)); then
    if declare -F _command_offset >/dev/null; then
      _command_offset "$start"
    elif ((start == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$current")
    fi
    return 0
  fi

  # Bash splits --option=value into three words.
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
  help=$("$program" "${command[@]}" --help 2>/dev/null) || return 0
  [[ $help == *"[options of hblsim run]"* ]] && help+=$'\n'$("$program" run --help)
  mapfile -t COMPREPLY < <(compgen -W "$(_hblsim_words "$previous" "$current" <<<"$help")" -- "$current")
}

complete -o default -F _hblsim hblsim hbl_perf
