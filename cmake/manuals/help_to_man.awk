# Turns what CLI11 prints for --help into a man page. Takes the variables name, version and date.
function roff(text) {
  gsub(/\\/, "\\e", text)
  gsub(/-/, "\\-", text)
  return text ~ /^[.']/ ? "\\&" text : text
}

function trimmed(text) {
  gsub(/^ +| +$/, "", text)
  return text
}

# Line i is an option or a command. A long one has its description on the next line.
function print_entry(i,    term, rest, names) {
  term = line[i]
  if (line[i + 1] !~ /^   / || trimmed(term) ~ /  /) {
    rest = substr(term, column)
    term = substr(term, 1, column - 1)
  }
  term = trimmed(term)
  print ".TP"
  if (term !~ /^-/) {
    print ".BR " roff(name "-" term) " (1)"
  } else {
    names = term
    sub(/ .*/, "", names)
    term = substr(term, length(names) + 1)
    gsub(/,/, ", ", names)
    print "\\fB" roff(names) "\\fR" roff(term)
  }
  if (rest != "") print roff(rest)
}

{ line[NR] = $0 }
/^Usage: / { usage = NR }
# The operands end where words about them begin.
/^Then: / { operands = substr($0, length("Then: ")); if (!sub(/, .*/, "", operands)) line[NR] = "" }
/^  -h,--help / { match($0, /help +/); column = RSTART + RLENGTH }

END {
  if (!usage || !column) {
    print name ": cannot follow the text of --help" > "/dev/stderr"
    exit 1
  }
  summary = line[1]
  sub(/\.( .*)?$/, "", summary)
  print ".TH " roff(toupper(name)) " 1 " date " \"" version "\""
  print ".ad l\n.nh\n.SH NAME\n" roff(name " - " summary)
  print ".SH SYNOPSIS\n" roff(substr(line[usage], length("Usage: ") + 1) operands)
  print ".SH DESCRIPTION"
  for (i = 1; i < usage; ++i) print roff(line[i] (i == usage - 1 && line[i] !~ /\.$/ ? "." : ""))

  # The footer is what is neither indented nor a heading.
  for (i = usage + 1; i <= NR; ++i) {
    if (line[i] !~ /^[^ ]/ || line[i + 1] ~ /^  /) continue
    if (line[i] ~ /^[A-Z]/) print ".PP"
    print roff(line[i])
  }
  for (i = usage + 1; i <= NR; ++i) {
    if (line[i] ~ /^[^ ]/ && line[i + 1] ~ /^  /) {
      print ".SH " toupper(substr(line[i], 1, length(line[i]) - 1))
    } else if (line[i] ~ /^  [^ ]/) {
      print_entry(i)
    } else if (line[i] ~ /^   /) {
      print roff(trimmed(line[i]))
    }
  }
}
