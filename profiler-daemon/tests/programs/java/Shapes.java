// Known call chains. Each argument names a method below, which runs for about `-Dseconds` of its thread's CPU time.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;

public class Shapes {
    static final long NANOS = (long) (1e9 * Double.parseDouble(System.getProperty("seconds", "0.4")));
    static final MethodHandle MIDDLE = handle();
    static final byte[] DATA = new byte[1 << 20];
    static final Object[] KEPT = new Object[1 << 16];
    static long sink;

    static long leaf(long seed) {
        for (long i = 0; i < 20000; i++) seed = seed * 31 + i % 7; // line: leaf
        return seed;
    }

    static long middle(long seed) {
        return leaf(seed) + 1; // line: middle
    }

    static void inlined() {
        sink = middle(sink); // line: inlined
    }

    static void lambda() {
        LongUnaryOperator operator = seed -> middle(seed);
        sink = operator.applyAsLong(sink);
    }

    static void reflection() throws Exception {
        sink = (Long) Shapes.class.getDeclaredMethod("middle", long.class).invoke(null, sink);
    }

    static MethodHandle handle() {
        try {
            return MethodHandles.lookup().findStatic(Shapes.class, "middle", MethodType.methodType(long.class, long.class));
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException(error);
        }
    }

    static void methodHandle() throws Throwable {
        sink = (long) MIDDLE.invokeExact(sink);
    }

    // It calls `middle` unless the seed is 0.
    static native long throughC(long seed);

    static native void faultInC();

    static void jni() {
        sink = throughC(0);
    }

    static void callback() {
        sink = throughC(1);
    }

    static long recurse(int depth) {
        return depth == 0 ? throughC(1) : recurse(depth - 1) + 1;
    }

    static void deep() {
        sink = recurse(2000);
    }

    static void intrinsic() {
        CRC32 sum = new CRC32();
        sum.update(DATA, 0, DATA.length);
        sink += sum.getValue();
    }

    static void allocate() {
        for (int i = 0; i < 1000; i++) KEPT[(int) (sink++ & 0xffff)] = new long[40];
    }

    static int fail(int depth) {
        if (depth == 0) throw new IllegalStateException();
        return fail(depth - 1) + 1;
    }

    static void exceptions() {
        for (int i = 0; i < 20; i++) {
            try {
                sink += fail(10);
            } catch (IllegalStateException expected) {
                sink++;
            }
        }
    }

    // The JVM finds an overflow by a SIGSEGV.
    static void overflow() {
        try {
            sink += recurse(-1);
        } catch (StackOverflowError expected) {
            sink++;
        }
    }

    static void crash() {
        faultInC();
    }

    static void fill(List<byte[]> kept) {
        kept.add(new byte[1 << 16]);
    }

    static void hog() {
        for (List<byte[]> kept = new ArrayList<>(); ; sink = middle(sink)) fill(kept);
    }

    static void takeBoth(Object first, Object second, CountDownLatch both) {
        synchronized (first) {
            both.countDown();
            while (both.getCount() > 0) Thread.yield();
            synchronized (second) {
                sink++;
            }
        }
    }

    static void deadlock() throws InterruptedException {
        Object one = new Object(), other = new Object();
        CountDownLatch both = new CountDownLatch(2);
        new Thread(() -> takeBoth(one, other, both)).start();
        new Thread(() -> takeBoth(other, one, both)).start();
        while (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) Thread.sleep(10);
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }

    static void once(String shape) throws Throwable {
        switch (shape) {
            case "inlined": inlined(); break;
            case "lambda": lambda(); break;
            case "reflection": reflection(); break;
            case "methodHandle": methodHandle(); break;
            case "jni": jni(); break;
            case "callback": callback(); break;
            case "deep": deep(); break;
            case "intrinsic": intrinsic(); break;
            case "allocate": allocate(); break;
            case "exceptions": exceptions(); break;
            case "overflow": overflow(); break;
            case "crash": crash(); break;
            case "hog": hog(); break;
            case "deadlock": deadlock(); break;
            default: throw new IllegalArgumentException(shape);
        }
    }

    @SuppressWarnings("restricted")
    public static void main(String[] shapes) throws Throwable {
        if (System.getProperty("library") != null) System.load(System.getProperty("library"));
        for (String shape : shapes) {
            long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
            while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start < NANOS) {
                for (int i = 0; i < 20; i++) once(shape);
            }
        }
    }
}
