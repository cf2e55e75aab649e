/* A little of everything that an ELF file is read for: frames, inlining, stubs, a resolver and an interpreter's marks. */
extern int imported(int);

char _PyRuntime[8] = "runtime";
const unsigned long Py_Version = 0x030c01f0;
const char cache_tag[] = "cpython-311";

static inline int inlined(int number) { return imported(number) * 3; }

__attribute__((noinline)) static int body(int number) {
    volatile char buffer[number];
    buffer[0] = 1;
    return inlined(buffer[0]) + 1;
}

int __vdso_entry(int number) { return body(number); }

static void *resolve(void) { return body; }
static int chosen(int) __attribute__((ifunc("resolve")));

int caller(int number) { return chosen(number) + 1; }
