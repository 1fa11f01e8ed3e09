# Turns the ```cpp blocks of Markdown files into one C++ file. A block with `int main` is a whole
# program; any other is the body of a function that has the objects of the header `context` at hand.

BEGIN { print "#include \"" context "\"\nint main() {}" }

/^```cpp/ { inside = 1; body = ""; start = FNR + 1; next }

inside && /^```/ {
  inside = 0
  whole = body ~ /int main\(/
  print (whole ? "namespace block_" (++count) " {" : "void block_" (++count) "(Context& context) { CONTEXT {")
  printf "#line %d \"%s\"\n%s", start, FILENAME, body
  print (whole ? "}" : "} }")
  next
}

inside && /^#include/ { print; body = body "\n"; next }
inside { body = body $0 "\n" }
