// Virtual threads that yield, so that their frames are frozen and thawed, and one that calls through a C function.
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandles;

public class Virtual {
    static long sink;

    static long leaf(long seed) {
        for (long i = 0; i < 100000; i++) seed = seed * 31 + i % 7;
        return seed;
    }

    static void task() {
        for (int i = 0; i < 1500; i++, Thread.yield()) sink = leaf(sink);
    }

    static int compare(MemorySegment one, MemorySegment other) {
        return (int) (leaf(one.address()) & 0);
    }

    @SuppressWarnings("restricted")
    static void sort() throws Throwable {
        Linker linker = Linker.nativeLinker();
        ValueLayout pointer = ValueLayout.ADDRESS, size = ValueLayout.JAVA_LONG;
        FunctionDescriptor comparison = FunctionDescriptor.of(ValueLayout.JAVA_INT, pointer, pointer);
        var compare = MethodHandles.lookup().findStatic(Virtual.class, "compare", comparison.toMethodType());
        var qsort = linker.downcallHandle(
            linker.defaultLookup().find("qsort").orElseThrow(), FunctionDescriptor.ofVoid(pointer, size, size, pointer));
        qsort.invokeExact(Arena.global().allocate(500), 500L, 1L, linker.upcallStub(compare, comparison, Arena.global()));
    }

    public static void main(String[] arguments) throws Throwable {
        Thread one = Thread.ofVirtual().start(Virtual::task), other = Thread.ofVirtual().start(Virtual::task);
        one.join();
        other.join();
        sort();
    }
}
