// Works under 40 frames in all, as chain.c does. Sixteen of them are the host's and the runtime's.
using System.Runtime.CompilerServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

static class Chain
{
    static long sink;

    [MethodImpl(NoInlining)] static void Leaf() { for (long i = 0; i < 100_000; i++) Volatile.Write(ref sink, i); }
    [MethodImpl(NoInlining)] static void Ping(int depth) { if (depth > 0) Pong(depth - 1); else Leaf(); sink++; }
    [MethodImpl(NoInlining)] static void Pong(int depth) { if (depth > 0) Ping(depth - 1); else Leaf(); sink++; }

    static void Main() { while (true) Ping(21); }
}
