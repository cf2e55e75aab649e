// Burns the given milliseconds in main > OUTER > leaf.
#include "known.h"
#ifndef OUTER
#define OUTER outer
#endif
#ifndef LEAF_SECTION
#define LEAF_SECTION ".text"
#endif
FRAME __attribute__((section(LEAF_SECTION))) void leaf(long ms) { BURN(ms); }
FRAME void OUTER(long ms) { leaf(ms); KEEP(); }
int main(int argc, char **argv) {
    OUTER(argc > 1 ? atol(argv[1]) : 200);
    if (argc > 2) execv(argv[2], argv + 2);
    return 0;
}
