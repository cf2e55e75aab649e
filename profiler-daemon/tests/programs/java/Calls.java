// One chain of short calls, so that most samples are in prologues, epilogues, adapters and dispatch stubs. It never ends.
public class Calls {
    interface Side {
        long third(long seed);
    }

    // Three classes keep the call in `second` virtual.
    static class One implements Side {
        public long third(long seed) {
            return fourth(seed, 1, 2, 3, 4, 5, 6, 7, 8, 9);
        }
    }

    static class Two implements Side {
        public long third(long seed) {
            return fourth(seed, 2, 3, 4, 5, 6, 7, 8, 9, 1);
        }
    }

    static class Three implements Side {
        public long third(long seed) {
            return fourth(seed, 3, 4, 5, 6, 7, 8, 9, 1, 2);
        }
    }

    static final Side[] SIDES = {new One(), new Two(), new Three()};
    static Object kept;
    static long sink;

    static long first(long seed) {
        return second(seed) + 1;
    }

    static long second(long seed) {
        return SIDES[(int) (seed % 3)].third(seed) + 1;
    }

    // Some of its arguments are on the stack.
    static long fourth(long seed, long a, long b, long c, long d, long e, long f, long g, long h, long i) {
        return fifth(seed + a) + i;
    }

    static synchronized long fifth(long seed) {
        kept = new long[4];
        return seed + Runtime.getRuntime().freeMemory();
    }

    public static void main(String[] arguments) {
        for (long turn = 0; ; turn++) {
            sink += first(turn);
            if (turn == 100_000) System.out.println("ready");
        }
    }
}
