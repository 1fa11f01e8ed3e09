# Blanks what a header has in `namespace detail`, except the classes named in $BASES, whose members
# public classes inherit.

/^namespace (firesteel::)?detail[ :]/ { hidden = NR; print; next }
# clang-format puts no comment at the end of a namespace of one line.
/^}  \/\/ namespace (firesteel::)?detail/ || (/^}$/ && NR == hidden + 2) { hidden = 0 }
hidden && /^template / { head = $0 }
hidden && $0 ~ "^class (FIRESTEEL_API )?(" ENVIRON["BASES"] ") " { kept = 1; $0 = head " " $0 }
!/^template / { head = "" }
{ print hidden && !kept ? "" : $0 }
/^};/ { kept = 0 }
