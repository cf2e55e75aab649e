//! Writes a random C program: a call graph without cycles, whose functions have every kind of frame and of call.

use super::fibers;
use super::platform::Assembly;
use super::random::Random;

/// The functions from `IN_LIBRARY` on are in a source file of their own, which may become a shared library.
const FUNCTIONS: usize = 48;
const IN_LIBRARY: usize = 32;

const PRELUDE: &str = "
#include <alloca.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline))
#define ESCAPE(pointer) __asm__ volatile(\"\" : : \"r\"(pointer) : \"memory\")
typedef unsigned long word;
extern volatile word sink;
extern long fuel;
extern word (*volatile litter)(word depth);
word on_next_stack(word x, word (*function)(word), word (*switcher)(word, word (*)(word), char *));
";

/// `litter` leaves the return addresses of calls through a pointer all over the stack below its caller.
const SHARED: &str = "
volatile word sink;
long fuel;
APART static word scatter(word depth) { if (depth) litter(depth - 1); return sink; }
word (*volatile litter)(word) = scatter;
static _Alignas(16) char stacks[32][1 << 20];
static volatile int stacks_in_use;
APART word on_next_stack(word x, word (*function)(word), word (*switcher)(word, word (*)(word), char *)) {
    x = switcher(x, function, stacks[++stacks_in_use]);
    stacks_in_use--;
    return x;
}
";

/// Two C files.
pub struct Program {
    /// `main`, the signal handlers and the outer functions.
    pub main: String,
    /// The inner functions.
    pub library: String,
}

impl Program {
    /// It makes `rounds` calls into the graph, each of some thousand instructions, and then calls `finish`.
    pub fn generate(assembly: &Assembly, random: &mut Random, rounds: usize) -> Self {
        let declarations: String = (0..FUNCTIONS).map(|index| format!("word f{index}(word);\n")).collect();
        let mut file = |indexes: std::ops::Range<usize>| {
            let functions: String = indexes.map(|index| Function::write(assembly, random, index)).collect();
            format!("{PRELUDE}{}{declarations}{functions}", assembly.prelude)
        };
        let (outer, inner) = (file(0..IN_LIBRARY), file(IN_LIBRARY..FUNCTIONS));
        let roots: String = (0..IN_LIBRARY).map(|index| format!("f{index}, ")).collect();
        let [first, second] = [(); 2].map(|()| random.below(FUNCTIONS));
        let (frame, last) = Function { assembly, random, index: 0, before: String::new(), helpers: 0 }.frame();
        // Half the programs run in a function that has no way out, as servers do.
        let end = random.pick(&["", "__builtin_trap();"]);
        let fibers = fibers::write(assembly, random, FUNCTIONS);
        let main = format!(
            "{outer}{fibers}
            char other_stack[1 << 20];
            static void on_own_stack(int number) {{ fuel += 2; sink += f{first}(number + sink); }}
            static void on_other_stack(int number) {{ fuel += 2; f{second}(number + sink); }}
            APART void finish(void) {{ sink++; }}
            APART void run(word x) {{
                static word (*const roots[])(word) = {{{roots}}};
                {frame}
                for (word round = 0; round < {rounds}; round++) {{
                    fuel = 8;
                    sink += roots[round * 7 % {IN_LIBRARY}](round * 0x9e3779b97f4a7c15 >> 20);
                }}
                run_fibers();
                {last} sink = x; finish(); sink++; {end}
            }}
            int main(void) {{
                sigaltstack(&(stack_t){{.ss_sp = other_stack, .ss_size = sizeof other_stack}}, 0);
                sigaction(SIGUSR1, &(struct sigaction){{.sa_handler = on_own_stack}}, 0);
                sigaction(SIGUSR2, &(struct sigaction){{.sa_handler = on_other_stack, .sa_flags = SA_ONSTACK}}, 0);
                if (sink != 0xdeadbeef) run(sink);
                return 0;
            }}\n"
        );
        Self { main, library: format!("{inner}{SHARED}") }
    }
}

/// One function `word fN(word x)` in the making. It calls only those of higher numbers.
struct Function<'a> {
    assembly: &'a Assembly,
    random: &'a mut Random,
    index: usize,
    /// Helpers and tables that must come before it.
    before: String,
    helpers: usize,
}

impl Function<'_> {
    fn write(assembly: &Assembly, random: &mut Random, index: usize) -> String {
        let mut function = Function { assembly, random, index, before: String::new(), helpers: 0 };
        let definition = function.definition();
        function.before + &definition
    }

    fn definition(&mut self) -> String {
        let index = self.index;
        if index + 1 == FUNCTIONS || index > 8 && self.random.one_in(7) {
            let (frame, last) = self.frame();
            return format!("APART word f{index}(word x) {{ {frame} x = x * 5 + sink; {last} return x; }}\n");
        }
        if self.random.one_in(6) {
            let callees = [self.callee(), self.callee()];
            return (self.assembly.function)(self.random, &format!("f{index}"), &callees);
        }
        let (frame, last) = self.frame();
        let body: String = (0..=self.random.below(3)).map(|_| self.statement()).collect();
        let end = match self.random.below(6) {
            0 => format!("return {}(x + 1);", self.callee()),
            1 => format!("return {}(x + 1);", self.pointer()),
            2 => format!("if (x & 4) return {}(x); return {}(x >> 1) + 1;", self.callee(), self.callee()),
            _ => "return x;".into(),
        };
        // The early return invites the compiler to set the frame up late.
        format!("APART word f{index}(word x) {{ if (--fuel < 0) return x; {frame} {body} {last} {end} }}\n")
    }

    /// What shapes the frame, and what keeps that alive across the calls. Arrays are left dirty.
    fn frame(&mut self) -> (String, String) {
        let size = self.random.pick(&[8, 24, 100, 136, 520, 3000, 9000, 20_000]);
        let alignment = self.random.pick(&[32, 64, 256]);
        let array = format!("char array[{size}]; ESCAPE(array);");
        let aligned = format!("_Alignas({alignment}) char aligned[{size}]; ESCAPE(aligned);");
        let dynamic = format!("char *dynamic = alloca(16 + x % {size}); ESCAPE(dynamic);");
        match self.random.below(12) {
            0 | 1 => (array, "ESCAPE(array);".into()),
            2 => (array + "SCALABLE", "ESCAPE(array);".into()),
            3 => (aligned, "ESCAPE(aligned);".into()),
            4 => (dynamic, "ESCAPE(dynamic);".into()),
            5 => (aligned + &dynamic, "ESCAPE(aligned); ESCAPE(dynamic);".into()),
            6..=8 => {
                let values = 0..1 + self.random.below(9);
                let kept = values.clone().map(|value| format!("word v{value} = sink;"));
                (kept.collect(), values.map(|value| format!("x = x * 3 ^ v{value};")).collect())
            }
            _ => (String::new(), String::new()),
        }
    }

    fn statement(&mut self) -> String {
        let (callee, other) = (self.callee(), self.callee());
        match self.random.below(19) {
            0 | 1 => format!("x += {}(x >> 1);", self.pointer()),
            2 => format!("for (word i = x % 3 + 1; i--;) x += {callee}(x + i);"),
            3 => format!("for (word i = x % 2 + 1; i--;) {{ char v[x % 300 + 1]; ESCAPE(v); x += {callee}(x); }}"),
            4 => {
                let cases: String =
                    (0..6).map(|case| format!("case {case}: x ^= {}(x + {case}); break;", self.callee())).collect();
                let range = self.random.pick(&["% 7", "% 6"]);
                let rest = if range == "% 6" { "default: __builtin_unreachable();" } else { "" };
                format!("switch (x {range}) {{ {cases} {rest} }}")
            }
            5 => {
                let cold =
                    self.helper(&format!("__attribute__((cold)) word NAME(word x) {{ return {callee}(x) + 1; }}"));
                format!("if (x % 3 == 0) {{ x += {cold}(x); sink = x; }}")
            }
            6 => format!("if (sink == 0xdeadbeef) abort(); x += {callee}(x);"),
            7 => {
                let parameters = "word a, word b, word c, word d, word e, word f, word g, word h, word i";
                let wide = self.helper(&format!(
                    "word NAME({parameters}) {{ return {callee}(a + b + c + d + e + f) + g * h + i; }}"
                ));
                format!("x += {wide}(x, sink, sink, sink, sink, sink, sink, sink, x + 1);")
            }
            8 => {
                let variadic = self.helper(&format!(
                    "word NAME(int n, ...) {{ va_list all; va_start(all, n); word x = va_arg(all, double);
                        while (n--) x += va_arg(all, word); va_end(all); return {callee}(x) + 1; }}"
                ));
                format!("x += {variadic}(2, 1.5, x, sink);")
            }
            9 => {
                let compare = self.helper(&format!(
                    "int NAME(const void *a, const void *b) {{ return {callee}(*(word *)a ^ *(word *)b) % 3 - 1; }}"
                ));
                format!("{{ word pair[2] = {{x, sink}}; qsort(pair, 2, sizeof(word), {compare}); x += pair[0]; }}")
            }
            10 => "{ char text[64]; memset(text, 'a', x % 60); text[x % 60] = 0; ESCAPE(text); x += strlen(text); }"
                .into(),
            11 => {
                let down = self.helper(&format!(
                    "word NAME(word x, int n) {{ if (!n) return {callee}(x); x = NAME(x + 1, n - 1); sink = x; return x; }}"
                ));
                format!("x += {down}(x, x % 5);")
            }
            12 => format!("if (x & 2) x += {callee}(x); else x -= {other}(x + 3);"),
            13 => format!("litter(x % 12); x += {}(x);", self.pointer()),
            14 => {
                let name = self.new_name();
                self.before += &(self.assembly.threaded)(self.random, &name, &callee);
                self.before += &format!("word {name}(word); word (*volatile {name}_pointer)(word) = {name};\n");
                format!("litter(8); x += {name}{}(x);", self.random.pick(&["", "_pointer"]))
            }
            15 => {
                let name = self.new_name();
                self.before += &(self.assembly.switcher)(self.random, &name);
                self.before += &format!("word {name}(word, word (*)(word), char *);\n");
                format!("x += on_next_stack(x, {callee}, {name});")
            }
            _ => format!("x += {callee}(x);"),
        }
    }

    fn callee(&mut self) -> String {
        format!("f{}", self.index + 1 + self.random.below((FUNCTIONS - self.index - 1).min(12)))
    }

    fn pointer(&mut self) -> String {
        let (name, first, second) = (self.new_name(), self.callee(), self.callee());
        self.before += &format!("word (*volatile {name}[])(word) = {{{first}, {second}}};\n");
        format!("{name}[x & 1]")
    }

    /// Defines a function that is called `NAME` in `source`, and returns its real name.
    fn helper(&mut self, source: &str) -> String {
        let name = self.new_name();
        self.before += &format!("APART {}\n", source.replace("NAME", &name));
        name
    }

    fn new_name(&mut self) -> String {
        self.helpers += 1;
        format!("f{}_{}", self.index, self.helpers)
    }
}
