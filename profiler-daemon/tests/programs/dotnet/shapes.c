// The native functions of Shapes.cs.
static volatile long sink;

__attribute__((noinline)) void c_leaf(void) {
    for (long i = 0; i < 100000; i++) sink = i;
}

void through_c(void (*callback)(void)) {
    if (callback) callback();
    else c_leaf();
    sink++;
}

void fault_in_c(void) {
    *(volatile int *)(sink & 0) = 1;
}
