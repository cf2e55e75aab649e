/* Runs Ruby from a function of its own. */
#include <ruby.h>

__attribute__((noinline)) int host_run(int count, char **arguments) {
    RUBY_INIT_STACK;
    ruby_init();
    return ruby_run_node(ruby_options(count, arguments)) != 0;
}

int main(int count, char **arguments) {
    ruby_sysinit(&count, &arguments);
    return !!host_run(count, arguments) * 2;
}
