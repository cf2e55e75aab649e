/* Runs Perl from a function of its own. */
#include <EXTERN.h>
#include <perl.h>

void boot_DynaLoader(pTHX_ CV *);

static void add_loader(pTHX) {
    newXS("DynaLoader::boot_DynaLoader", boot_DynaLoader, __FILE__);
}

__attribute__((noinline)) int host_run(int count, char **arguments) {
    PerlInterpreter *my_perl = perl_alloc();
    perl_construct(my_perl);
    return perl_parse(my_perl, add_loader, count, arguments, NULL) || perl_run(my_perl);
}

int main(int count, char **arguments, char **environment) {
    PERL_SYS_INIT3(&count, &arguments, &environment);
    return !!host_run(count, arguments) * 2;
}
