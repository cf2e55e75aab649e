// Makes, runs and frees code as fast as the runtime can: Churn KIND SECONDS TURNS
//
// Each copy has a number in its methods' names. The ten calls that lead to it spell the same number in binary.
using System;
using System.Diagnostics;
using System.IO;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Text;
using static System.Runtime.CompilerServices.MethodImplOptions;

public static class CopyXXXX
{
    [MethodImpl(NoInlining)] public static long OuterXXXX(long turns) => InnerXXXX(turns) + 1;

    [MethodImpl(NoInlining)]
    static long InnerXXXX(long turns)
    {
        long sum = 0;
        for (; turns > 0; turns--) sum += turns % 7;
        return sum;
    }
}

public static class Churn
{
    static long sink, turns;
    static Func<long, long> copy;

    [MethodImpl(NoInlining)] static void Zero(int number, int bit) { Spell(number, bit); sink++; }
    [MethodImpl(NoInlining)] static void One(int number, int bit) { Spell(number, bit); sink++; }

    [MethodImpl(NoInlining)]
    static void Spell(int number, int bit)
    {
        if (bit == 0) sink += copy(turns);
        else if ((number >> (bit - 1) & 1) == 0) Zero(number, bit - 1);
        else One(number, bit - 1);
        sink++;
    }

    // This assembly again, with the number in place of each XXXX.
    static Func<long, long> Load(string number)
    {
        string image = Encoding.Latin1.GetString(File.ReadAllBytes(typeof(Churn).Assembly.Location));
        var context = new AssemblyLoadContext(null, isCollectible: true);
        var assembly = context.LoadFromStream(new MemoryStream(Encoding.Latin1.GetBytes(image.Replace("XXXX", number))));
        context.Unload();
        return assembly.GetType("Copy" + number).GetMethod("Outer" + number).CreateDelegate<Func<long, long>>();
    }

    static Func<long, long> Emit(string number)
    {
        DynamicMethod Make(string name) => new($"Copy{number}.{name}{number}", typeof(long), new[] { typeof(long) });
        DynamicMethod outer = Make("Outer"), inner = Make("Inner");
        ILGenerator code = inner.GetILGenerator();
        Label again = code.DefineLabel();
        code.MarkLabel(again);
        foreach (OpCode step in new[] { OpCodes.Ldarg_0, OpCodes.Ldc_I4_1, OpCodes.Sub, OpCodes.Dup }) code.Emit(step);
        code.Emit(OpCodes.Starg_S, (byte)0);
        code.Emit(OpCodes.Brtrue, again);
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Ret);
        code = outer.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Call, inner);
        code.Emit(OpCodes.Neg);
        code.Emit(OpCodes.Ret);
        return outer.CreateDelegate<Func<long, long>>();
    }

    static void Main(string[] arguments)
    {
        turns = long.Parse(arguments[2]);
        var clock = Stopwatch.StartNew();
        for (int number = 0; clock.Elapsed.TotalSeconds < double.Parse(arguments[1]); number = (number + 1) % 1024)
        {
            copy = arguments[0] == "Load" ? Load($"{number:D4}") : Emit($"{number:D4}");
            Spell(number, 10);
            copy = null;
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}
