// The native methods of Shapes.java.
#include <jni.h>

static __attribute__((noipa)) jlong c_leaf(jlong seed) {
    for (volatile int i = 0; i < 10000; i++) seed += i;
    return seed;
}

static __attribute__((noipa)) jlong call_back(JNIEnv *env, jclass shapes, jlong seed) {
    jmethodID middle = (*env)->GetStaticMethodID(env, shapes, "middle", "(J)J");
    return (*env)->CallStaticLongMethod(env, shapes, middle, seed) + 1;
}

JNIEXPORT jlong JNICALL Java_Shapes_throughC(JNIEnv *env, jclass shapes, jlong seed) {
    return (seed ? call_back(env, shapes, seed) : c_leaf(seed)) + 1;
}

JNIEXPORT void JNICALL Java_Shapes_faultInC(JNIEnv *env, jclass shapes) {
    (void)env, (void)shapes;
    *(volatile int *)8 = 1;
}
