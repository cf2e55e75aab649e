/* Looks like an interpreter of a version that is yet to come, and spins in its evaluation loop. */
#include <time.h>

#if defined RUBY
const int ruby_api_version[] = {9, 9, 0};
#define LOOP leaf
#elif defined PHP
char executor_globals[2048];
const char *volatile build = "API29990101,NTS";
int zend_vm_kind(void) { return 0; }
#define LOOP execute_ex
#else
const unsigned char PL_version = 98;
#define LOOP Perl_runops_standard
#endif

__attribute__((noinline)) void LOOP(void) {
    while (clock() < CLOCKS_PER_SEC / 4) {}
}

int main(void) {
    LOOP();
    return 0;
}
