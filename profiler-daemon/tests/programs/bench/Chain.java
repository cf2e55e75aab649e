// Works under 40 frames in all, as chain.c does. Eight of them are the JVM's own.
public class Chain {
    static volatile long sink;

    static void leaf() {
        for (long i = 0; i < 100_000; i++) sink = i;
    }

    static void ping(int depth) {
        if (depth > 0) pong(depth - 1);
        else leaf();
    }

    static void pong(int depth) {
        if (depth > 0) ping(depth - 1);
        else leaf();
    }

    public static void main(String[] arguments) {
        while (true) ping(29);
    }
}
