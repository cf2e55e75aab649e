/* Runs PHP from a function of its own. */
#include <sapi/embed/php_embed.h>

__attribute__((noinline)) int host_run(const char *path) {
    zend_file_handle script;
    zend_stream_init_filename(&script, path);
    return !php_execute_script(&script);
}

int main(int count, char **arguments) {
    php_embed_init(count - 1, arguments + 1);
    int status = host_run(arguments[1]);
    php_embed_shutdown();
    return status;
}
