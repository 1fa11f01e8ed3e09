# Lists what a run skipped, under each reason, from CTest's LastTest.log. A test prints
# `skipped: REASON` if it ran nothing, or `skipped CASE: REASON` for each case that it left out.

/^[0-9]+\/[0-9]+ Test: / { test = $3 }

/^skipped( [^ ]+)?: / {
  colon = index($0, ": ")
  reason = substr($0, colon + 2)
  name = test (colon > 8 ? ":" substr($0, 9, colon - 9) : "")
  if (seen[reason, name]++) next # Each rank says it, and each parameter of a case.
  if (!(reason in lines)) {
    reasons[++count] = reason
    width[reason] = 100
  }
  if (width[reason] + length(name) >= 100) {
    lines[reason] = lines[reason] "\n   "
    width[reason] = 3
  }
  lines[reason] = lines[reason] " " name
  width[reason] += length(name) + 1
}

END {
  if (count) print "\nSkipped, by reason:"
  for (i = 1; i <= count; i++) print "  " reasons[i] lines[reasons[i]]
}
