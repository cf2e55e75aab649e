// Loads copies of one class that differ only in a number in their names, has each compiled and deoptimized, and unloads
// it. So each takes the addresses of one before it. The path to a copy spells its number in calls of `zero` and `one`,
// highest bit first, and so a stale name shows.
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.LongBinaryOperator;

public class Churn {
    static final int BITS = 10;
    static long sink;

    static class Loader extends ClassLoader {
        LongBinaryOperator define(byte[] code) throws Exception {
            return (LongBinaryOperator) defineClass(null, code, 0, code.length).getConstructor().newInstance();
        }
    }

    public static class Copy0000 implements LongBinaryOperator {
        static long inner0000(long seed, long turn) {
            // Compiled code has not seen this branch taken.
            if (turn % 700 == 699) seed ^= turn / 700 == 0 ? 5 : Long.toString(seed).length();
            for (long i = 0; i < 600; i++) seed = seed * 31 + i % 7;
            return seed;
        }

        static long outer0000(long seed, long turn) {
            return inner0000(seed, turn) + 1;
        }

        @Override
        public long applyAsLong(long seed, long turn) {
            return outer0000(seed, turn) + 1;
        }
    }

    static void zero(int number, int bit, LongBinaryOperator copy) {
        spell(number, bit, copy);
    }

    static void one(int number, int bit, LongBinaryOperator copy) {
        spell(number, bit, copy);
    }

    static void spell(int number, int bit, LongBinaryOperator copy) {
        if (bit == 0) {
            for (int turn = 0; turn < Integer.getInteger("turns", 2000); turn++) sink = copy.applyAsLong(sink, turn);
        } else if ((number >> (bit - 1) & 1) == 0) {
            zero(number, bit - 1, copy);
        } else {
            one(number, bit - 1, copy);
        }
    }

    // The arguments are the seconds to run for, and after how many copies the dead ones are collected.
    public static void main(String[] arguments) throws Exception {
        String code = new String(Files.readAllBytes(Paths.get("Churn$Copy0000.class")), StandardCharsets.ISO_8859_1);
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L;
        for (int copies = 1; System.nanoTime() < end; copies++) {
            int number = copies % (1 << BITS);
            String renamed = code.replace("0000", Integer.toString(10000 + number).substring(1));
            spell(number, BITS, new Loader().define(renamed.getBytes(StandardCharsets.ISO_8859_1)));
            if (copies % Integer.parseInt(arguments[1]) == 0) System.gc();
        }
    }
}
