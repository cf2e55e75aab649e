// What differs between architectures.
#include <string.h>
#include <unistd.h>

#ifdef __aarch64__
#include "aarch64.h"
#else
#include "x86_64.h"
#endif

#define PAGE ((long)getpagesize())

// Defines a function in assembly.
#define FUNCTION(name, body) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " body "; .size " #name ", .-" #name);

// Copies machine code to `place`, where the CPU then sees it.
static inline void *place_code(void *place, const void *code, size_t size) {
    memcpy(place, code, size);
    __builtin___clear_cache(place, (char *)place + size);
    return place;
}
