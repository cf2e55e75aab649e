// Calls `outer` in each library that it is given, for some milliseconds, and unloads it. With TRUNCATE set it then
// empties the library's file.
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        if (!library) return 1;
        void (*outer)(void) = (void (*)(void))dlsym(library, "outer");
        clock_t end = clock() + atoi(argv[1]) * (CLOCKS_PER_SEC / 1000);
        while (clock() < end) outer();
        dlclose(library);
        if (getenv("TRUNCATE") && truncate(argv[i], 0)) return 1;
    }
    return 0;
}
