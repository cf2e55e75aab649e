//! What the kernel is told of an interpreter, and the frames that it sends back. None of it is particular to a language.

use bytemuck::{Pod, Zeroable};

use crate::CHUNK;

/// The most steps that one part of a sample has.
pub const PART_STEPS: usize = CHUNK / size_of::<InterpreterFrame>();
/// The most frames that one walk visits. That takes it about a millisecond.
pub const MAX_DEPTH: u32 = 4096;
/// The most that is read of one of an interpreter's structures. Offsets within those are single bytes.
pub const MAX_OBJECT: usize = 256;
/// The [`InterpreterFrame::position`] of a call whose place in its code is not known.
pub const NO_POSITION: i32 = i32::MAX;

/// The values of [`Attachment::runtime`] and [`Report::runtime`].
pub mod runtime {
    /// CPython.
    pub const PYTHON: u32 = 0;
    /// CRuby.
    pub const RUBY: u32 = 1;
    /// PHP's Zend Engine.
    pub const PHP: u32 = 2;
    /// Perl 5.
    pub const PERL: u32 = 3;
    /// What the names of each one's walkers start with.
    pub const NAMES: [&str; 4] = ["python", "ruby", "php", "perl"];
}

/// Which processes an [`Attachment`] is for. The kernel tries the kinds in the order in which they stand here.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Scope {
    owner: u64,
    mark: u64,
}

impl Scope {
    /// One program in one process. Every exec picks a new [`start_stack`](crate::Task::start_stack).
    pub const fn process(pid: u32, start_stack: u64) -> Self {
        Self { owner: pid as u64, mark: start_stack }
    }

    /// The same and its forks, also those that are yet to come.
    pub const fn family(start_stack: u64) -> Self {
        Self { owner: 0, mark: start_stack }
    }

    /// Every run of an executable that has this many bytes of code. Its address counts from the start of that code,
    /// or from the load bias of its [`Attachment::library`].
    pub const fn executable(code_size: u64) -> Self {
        Self { owner: u64::MAX, mark: code_size }
    }
}

/// Where an interpreter's state is, and how to read it.
///
/// A scope can match by chance, so a walk must prove the interpreter by what it finds there.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Attachment {
    /// Where the walk starts.
    pub address: u64,
    /// One of [`runtime`].
    pub runtime: u32,
    /// The offsets of that runtime's structures, in a format of its own.
    pub layout: LayoutWords,
    /// For every run of an executable whose interpreter is in a library, how to find that. Otherwise it is zeroes.
    pub library: Library,
}

/// A library in the dynamic linker's list, to which an executable's `DT_DEBUG` entry leads.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Library {
    /// Where the value of that entry is, from the start of the executable's code.
    pub debug_entry: u64,
    /// The library's own address of its dynamic section, which tells it from others and from its other builds.
    pub dynamic: u64,
}

/// The room for a runtime's offsets. Each runtime's type for them is padded to exactly this size.
pub type LayoutWords = [u32; 9];

impl Attachment {
    /// An attachment with a runtime's own type of layout.
    pub fn new<L: Pod>(runtime: u32, address: u64, layout: L) -> Self {
        const { assert!(size_of::<L>() == size_of::<LayoutWords>()) };
        Self { address, runtime, layout: bytemuck::cast(layout), library: Library::zeroed() }
    }

    /// The layout, as the type that it was made from.
    #[inline(always)]
    pub fn layout<L: Pod>(&self) -> &L {
        const { assert!(size_of::<L>() == size_of::<LayoutWords>() && align_of::<L>() <= align_of::<LayoutWords>()) };
        bytemuck::cast_ref(&self.layout)
    }
}

/// The [`ThreadLocals::dtv_stride`] of glibc. musl's is 8.
pub const GLIBC_DTV_STRIDE: u8 = 16;

/// The values of [`ThreadLocals::model`]: what the dynamic linker has put into [`ThreadLocals::slot`].
pub mod tls_model {
    /// Nothing. The file is the executable, whose module is the first.
    pub const EXECUTABLE: u8 = 0;
    /// The file's index in the dynamic thread vector (DTV).
    pub const MODULE: u8 = 1;
    /// The offset of one of its variables from the thread pointer.
    pub const OFFSET: u8 = 2;
}

/// How to find a thread's copy of a file's thread-local variables.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct ThreadLocals {
    /// A word of the global offset table, relative to [`Attachment::address`].
    pub slot: i32,
    /// With [`tls_model::OFFSET`], where that variable is among the file's.
    pub addend: u32,
    /// The size of them all, in words.
    pub words: u16,
    /// One of [`tls_model`].
    pub model: u8,
    /// The size of an entry of the DTV, which depends on the C library.
    pub dtv_stride: u8,
}

/// One item of a thread's interpreted stack, which runs from the innermost.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct InterpreterFrame {
    /// In a call, the id of the code, which is never used for other code. In an entry, an address on the native stack.
    pub subject: u64,
    /// In a call, where it is in its code.
    pub position: i32,
    /// One of [`kind`].
    pub kind: u32,
}

/// The values of [`InterpreterFrame::kind`].
pub mod kind {
    /// A call of interpreted code.
    pub const CALL: u32 = 0;
    /// The native frame that holds the subject runs the calls since the last entry.
    pub const ENTRY: u32 = 1;
    /// Another chain of the thread's calls follows. Only their entries tell how the runs of all chains are ordered.
    pub const NEXT_CHAIN: u32 = 2;
    /// An entry that has no address. The `n`th from the root is the thread's `n`th evaluation loop.
    pub const LOOP: u32 = 3;
    /// The calls that follow are on another native stack: that of the code which has resumed this fiber.
    pub const OTHER_STACK: u32 = 4;
}

/// The values of [`Report::verdict`].
pub mod verdict {
    /// The steps reach the thread's outermost call. There are none if it runs no interpreted code.
    pub const COMPLETE: u32 = 0;
    /// There are more than [`MAX_DEPTH`](super::MAX_DEPTH) frames, or than the ring has room for.
    pub const TOO_DEEP: u32 = 1;
    /// The interpreter has not started, or has ended.
    pub const NOT_RUNNING: u32 = 2;
    /// A frame is half built, or is none.
    pub const BAD_FRAME: u32 = 3;
    /// Some of the interpreter's state is not in memory.
    pub const UNREADABLE: u32 = 4;
    /// The search for the thread was given up.
    pub const TOO_MANY_THREADS: u32 = 5;
    /// The interpreter knows nothing of the thread.
    pub const UNKNOWN_THREAD: u32 = 6;
    /// The steps are complete, but are the thread's only if it is the one that runs the interpreter.
    pub const ANY_THREAD: u32 = 7;
}

/// What stands in [`Part::address`](crate::Part::address) of the parts that interpreters send.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Report {
    /// One of [`runtime`].
    pub runtime: u32,
    /// With steps, one of [`verdict`].
    pub verdict: u32,
}

const _: () = assert!(size_of::<Attachment>() == 64 && size_of::<InterpreterFrame>() == 16 && size_of::<Report>() == 8);
