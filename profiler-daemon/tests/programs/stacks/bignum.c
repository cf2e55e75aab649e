// OpenSSL's assembly keeps its frame address in unusual places.
#include "known.h"
#include <openssl/bn.h>
FRAME void leaf(void) {
    BN_CTX *context = BN_CTX_new();
    BIGNUM *result = BN_new(), *base = BN_new(), *modulus = BN_new();
    BN_rand(base, 2040, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY);
    BN_rand(modulus, 2048, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ODD);
    REPEAT(300, BN_mod_exp_mont_consttime(result, base, base, modulus, context, NULL));
}
int main(void) { leaf(); KEEP(); return 0; }
