/* Makes a program look like a CPython of a version that is yet to come. */
char _PyRuntime[1024] = "xdebugpy\xf0\x00\x63\x03";
