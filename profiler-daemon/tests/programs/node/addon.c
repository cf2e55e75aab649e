// The native functions of shapes.js. Node-API's ABI is stable, so the little that is used of it is declared here.
#include <stddef.h>

typedef void *env, *value;
int napi_get_cb_info(env, void *, size_t *, value *, value *, void **);
int napi_create_int32(env, int, value *);
int napi_call_function(env, value, value, size_t, const value *, value *);
int napi_create_function(env, const char *, size_t, value (*)(env, void *), void *, value *);
int napi_set_named_property(env, value, const char *, value);

static value call_back(env isolate, void *call) {
    size_t count = 1;
    value function, self, seed, result = NULL;
    napi_get_cb_info(isolate, call, &count, &function, &self, NULL);
    napi_create_int32(isolate, 1, &seed);
    napi_call_function(isolate, self, function, 1, &seed, &result);
    return result;
}

static value fault(env isolate, void *call) {
    (void)isolate, (void)call;
    return *(value volatile *)8;
}

value napi_register_module_v1(env isolate, value exports) {
    value function;
    napi_create_function(isolate, "call", 4, call_back, NULL, &function);
    napi_set_named_property(isolate, exports, "call", function);
    napi_create_function(isolate, "fault", 5, fault, NULL, &function);
    napi_set_named_property(isolate, exports, "fault", function);
    return exports;
}
