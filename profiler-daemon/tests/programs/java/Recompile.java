// Runs `Old.spin` until the file `Old.stop` exists. Then it unloads that class, and runs fresh copies of `New.spin`,
// whose code is just as long and so takes the freed addresses. `Kept.spin` runs throughout.
import java.lang.invoke.MethodHandles;
import java.util.ArrayList;
import java.util.List;

public class Recompile {
    static final int COPIES = 12;
    static volatile long sink;

    public static class Old implements Runnable {
        public void run() { sink = spin(sink); }
        static long spin(long x) { for (int i = 0; i < 2000; i++) x = x * 31 + (x >> 7); return x; }
    }

    public static class New implements Runnable {
        public void run() { sink = spin(sink); }
        static long spin(long x) { for (int i = 0; i < 2000; i++) x = x * 37 + (x >> 9); return x; }
    }

    static class Kept {
        static long spin(long x, int[] unused) { for (int i = 0; i < 20000; i++) x = x * 41 + (x >> 5); return x; }
    }

    // A hidden class is unloaded once nothing refers to it.
    static List<Runnable> copies(String name) throws Exception {
        byte[] code = Recompile.class.getResourceAsStream("Recompile$" + name + ".class").readAllBytes();
        List<Runnable> copies = new ArrayList<>();
        for (int i = 0; i < COPIES; i++) {
            Class<?> copy = MethodHandles.lookup().defineHiddenClass(code, true).lookupClass();
            copies.add((Runnable) copy.getConstructor().newInstance());
        }
        return copies;
    }

    static void work(String name) throws Exception {
        List<Runnable> copies = copies(name);
        // Looking for the file in every round would take a twentieth of the time.
        for (int round = 0; round <= 1000 || round % 256 != 0 || !new java.io.File(name + ".stop").exists(); round++) {
            for (Runnable copy : copies) copy.run();
            sink = Kept.spin(sink, null);
            if (round == 1000) System.out.println(name + " is compiled");
        }
    }

    public static void main(String[] arguments) throws Exception {
        work("Old");
        for (int i = 0; i < 5; i++) {
            System.gc();
            Thread.sleep(100);
        }
        work("New");
    }
}
