// Runs each of the shapes that its arguments name, after the seconds for each. Every shape is a known chain of calls.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Demo;

public static unsafe class Native
{
    [DllImport("shapes")] public static extern void through_c(delegate* unmanaged<void> callback);
    [DllImport("shapes")] public static extern void fault_in_c();
    [UnmanagedCallersOnly] static void Back() { Shapes.Leaf(); Shapes.Sink++; }
    [MethodImpl(NoInlining)] public static void Call(bool back) { through_c(back ? &Back : null); Shapes.Sink++; }
}

class Box<T>
{
    public class Inner
    {
        [MethodImpl(NoInlining)] public static void Open<U>() { Shapes.Leaf(); Shapes.Sink++; }
    }
}

interface ISide { long Length(); }
class Short : ISide { public long Length() => 1; }
class Long : ISide { public long Length() => 2; }
class Wide : ISide { public long Length() => 3; }

public static class Shapes
{
    public static long Sink;
    static string missing = null;
    static Action emitted;
    static readonly ISide[] Sides = { new Short(), new Long(), new Wide() };
    static readonly object[] Kept = new object[64];

    [MethodImpl(NoInlining)]
    public static void Leaf()
    {
        for (int i = 0; i < 100_000; i++) Sink += i % 7; // line: Leaf
    }

    [MethodImpl(NoInlining)]
    static void Plain()
    {
        Sink++;
        Leaf(); // line: Plain
        Sink++;
    }

    [MethodImpl(NoInlining)] static void Generic() { Box<Guid>.Inner.Open<int>(); Box<string>.Inner.Open<object>(); Sink++; }
    [MethodImpl(NoInlining)] static void PInvoke() { Native.Call(false); Sink++; }
    [MethodImpl(NoInlining)] static void Callback() { Native.Call(true); Sink++; }
    [MethodImpl(NoInlining)] static void Invoke(Action action) { action(); Sink++; }
    [MethodImpl(NoInlining)] static void Recurse(int depth) { if (depth > 0) Recurse(depth - 1); else Leaf(); Sink++; }
    [MethodImpl(NoInlining)] static void Deep() { Recurse(2000); Sink++; }
    [MethodImpl(NoInlining)] static void Async() { Awaits().Wait(); Sink++; }
    [MethodImpl(NoInlining)] static void Fail() => throw new InvalidOperationException();

    // A process that has died can't be read, so it first runs long enough to be sampled here.
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Crash()
    {
        for (int i = 0; i < 2000; i++) Leaf();
        Native.fault_in_c();
        Sink++;
    }

    [MethodImpl(NoInlining)]
    static void Lambda()
    {
        [MethodImpl(NoInlining)] static void Local() { Leaf(); Sink++; }
        Invoke([MethodImpl(NoInlining)] () => { Local(); Sink++; });
        Sink++;
    }

    static async Task Awaits()
    {
        await Task.Yield();
        Leaf(); // line: Awaits
        Sink++;
    }

    // The list's code is precompiled for references, and compiled here for a type of another assembly.
    [MethodImpl(NoInlining)]
    static void Library()
    {
        new List<string> { "a", "b" }.ForEach([MethodImpl(NoInlining)] (_) => { Leaf(); Sink++; });
        new List<Mark> { default }.ForEach([MethodImpl(NoInlining)] (_) => { Leaf(); Sink++; });
        Sink++;
    }

    struct Mark { }

    [MethodImpl(NoInlining)]
    static void Funclets()
    {
        try { try { Fail(); } finally { Leaf(); } } catch (InvalidOperationException) { Leaf(); }
    }

    [MethodImpl(NoInlining)]
    static void Null()
    {
        try { Sink += missing.Length; } catch (NullReferenceException) { Sink++; }
    }

    [MethodImpl(NoInlining)]
    static void StackAlloc()
    {
        Span<byte> bytes = stackalloc byte[(int)(Sink & 0xff0) + 16];
        Leaf();
        Sink += bytes[0];
    }

    [MethodImpl(NoInlining)]
    static void Dynamic()
    {
        if (emitted == null)
        {
            var method = new DynamicMethod("Emitted", null, null);
            ILGenerator code = method.GetILGenerator();
            code.Emit(OpCodes.Call, typeof(Shapes).GetMethod("Leaf"));
            code.Emit(OpCodes.Call, typeof(Thread).GetMethod("MemoryBarrier"));
            code.Emit(OpCodes.Ret);
            emitted = method.CreateDelegate<Action>();
        }
        emitted();
        Sink++;
    }

    // Most of its time is in prologues, epilogues, dispatch stubs and the write barrier.
    [MethodImpl(NoInlining)]
    static void Stubs()
    {
        for (int i = 0; i < 10_000; i++) Small(Sides[i % 3], i);
    }

    [MethodImpl(NoInlining)] static void Small(ISide side, int i) { Kept[i & 63] = side; Sink += side.Length() + i; }

    [MethodImpl(NoInlining)]
    static void Hog()
    {
        for (var all = new List<byte[]>(); ; Array.Fill(all[^1], (byte)1)) all.Add(new byte[1 << 20]);
    }

    [MethodImpl(NoInlining)]
    static void TakeBoth(object first, object second, Barrier barrier)
    {
        lock (first) { barrier.SignalAndWait(); lock (second) Sink++; }
    }

    static void Deadlock()
    {
        var barrier = new Barrier(2);
        Thread[] threads = { new(() => TakeBoth(Sides, Kept, barrier)), new(() => TakeBoth(Kept, Sides, barrier)) };
        foreach (Thread thread in threads) thread.Start();
        Thread.Sleep(500);
        Console.WriteLine("ready");
        threads[0].Join();
    }

    // It is called once, so its loop is replaced on the stack.
    [MethodImpl(NoInlining)]
    static void Repeat(Action shape, double seconds)
    {
        for (var clock = Stopwatch.StartNew(); clock.Elapsed.TotalSeconds < seconds;) shape(); // line: Repeat
    }

    static void Main(string[] arguments)
    {
        foreach (string name in arguments.Skip(1))
        {
            MethodInfo shape = typeof(Shapes).GetMethod(name, BindingFlags.Static | BindingFlags.NonPublic);
            Repeat(shape.CreateDelegate<Action>(), double.Parse(arguments[0]));
        }
    }
}
