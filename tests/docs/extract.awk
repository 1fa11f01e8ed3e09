# Turns the ```cpp blocks of Markdown files into one C++ file.
#
# With `-v context=HEADER` it takes the users' code. A block with `int main` is a whole program, and
# any other is the body of a function that has the objects of that header at hand.
# With no context it takes the library's code: the blocks that include a "firesteel/..." header in
# quotes, as they are, at file scope.

BEGIN { if (context) print "#include \"" context "\"\nint main() {}" }

/^```cpp/ { inside = 1; body = includes = ""; start = FNR + 1; next }

inside && /^```/ {
  inside = 0
  of_library = includes ~ /#include "firesteel\//
  if (of_library != !context) next
  whole = body ~ /int main\(/
  printf "%s", includes
  if (context)
    print (whole ? "namespace block_" (++count) " {" : "void block_" (++count) "(Context& context) { CONTEXT {")
  printf "#line %d \"%s\"\n%s", start, FILENAME, body
  if (context) print (whole ? "}" : "} }")
  next
}

inside && /^#include/ { includes = includes $0 "\n"; body = body "\n"; next }
inside { body = body $0 "\n" }
