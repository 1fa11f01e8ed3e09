# Puts a page together as its reader does: the first ```cpp block is the program, and all
# later ones go where its comment says.

/^```cpp/ { inside = 1; ++blocks; next }
/^```/ { inside = 0 }
!inside { next }

blocks > 1 { middle = middle $0 "\n"; next }
/The blocks below go here/ { past_comment = 1; next }
past_comment { ending = ending $0 "\n"; next }
{ print }

END { printf "%s%s", middle, ending }
