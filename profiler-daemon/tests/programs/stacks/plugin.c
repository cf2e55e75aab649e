#include "known.h"
FRAME void WORK(void (*callback)(void)) {
    volatile char pad[PAD];
    pad[0] = 1;
    callback();
    pad[1] = pad[0];
}
int tiny(int n) { return n; }
