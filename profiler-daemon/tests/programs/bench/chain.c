// Works under 40 frames in all, as chain.py does.
#include "../stacks/known.h"

FRAME void leaf(void) { for (volatile long i = 0; i < 4000000000; i++) {} }
FRAME void pong(int depth);
FRAME void ping(int depth) { depth ? pong(depth - 1) : leaf(); KEEP(); }
FRAME void pong(int depth) { depth ? ping(depth - 1) : leaf(); KEEP(); }
int main(void) { ping(34); return 0; }
