//! The names of signals and of their codes.

use profiler_common::Fault;

/// The signals that make a crash, each with the names of its codes from 1 up.
const SIGNALS: [(i32, &str, &[&str]); 7] = [
    (
        libc::SIGILL,
        "SIGILL",
        &[
            "ILL_ILLOPC",
            "ILL_ILLOPN",
            "ILL_ILLADR",
            "ILL_ILLTRP",
            "ILL_PRVOPC",
            "ILL_PRVREG",
            "ILL_COPROC",
            "ILL_BADSTK",
        ],
    ),
    (libc::SIGTRAP, "SIGTRAP", &["TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT", "TRAP_UNK", "TRAP_PERF"]),
    (libc::SIGABRT, "SIGABRT", &[]),
    (libc::SIGBUS, "SIGBUS", &["BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR", "BUS_MCEERR_AO"]),
    (
        libc::SIGFPE,
        "SIGFPE",
        &[
            "FPE_INTDIV",
            "FPE_INTOVF",
            "FPE_FLTDIV",
            "FPE_FLTOVF",
            "FPE_FLTUND",
            "FPE_FLTRES",
            "FPE_FLTINV",
            "FPE_FLTSUB",
        ],
    ),
    (
        libc::SIGSEGV,
        "SIGSEGV",
        &[
            "SEGV_MAPERR",
            "SEGV_ACCERR",
            "SEGV_BNDERR",
            "SEGV_PKUERR",
            "SEGV_ACCADI",
            "SEGV_ADIDERR",
            "SEGV_ADIPERR",
            "SEGV_MTEAERR",
            "SEGV_MTESERR",
            "SEGV_CPERR",
        ],
    ),
    (libc::SIGSYS, "SIGSYS", &["SYS_SECCOMP", "SYS_USER_DISPATCH"]),
];

/// The only other signal in a report is the OOM killer's.
const KILL: (i32, &str, &[&str]) = (libc::SIGKILL, "SIGKILL", &[]);

/// The names of all signals that make a crash.
pub fn all_names() -> [&'static str; SIGNALS.len()] {
    SIGNALS.map(|(_, name, _)| name)
}

/// The names of a fault's signal and code.
pub fn names(fault: &Fault) -> (&'static str, String) {
    let (_, signal, codes) = SIGNALS.iter().find(|(number, ..)| *number as u32 == fault.signal).unwrap_or(&KILL);
    let code = match fault.code {
        libc::SI_USER => Some("SI_USER"),
        libc::SI_KERNEL => Some("SI_KERNEL"),
        libc::SI_QUEUE => Some("SI_QUEUE"),
        libc::SI_TIMER => Some("SI_TIMER"),
        libc::SI_TKILL => Some("SI_TKILL"),
        code => usize::try_from(code).ok().and_then(|code| codes.get(code.checked_sub(1)?).copied()),
    };
    (signal, code.map_or_else(|| fault.code.to_string(), str::to_owned))
}

/// Whether the kernel found no mapping at the address that faulted.
pub fn is_unmapped(fault: &Fault) -> bool {
    const SEGV_MAPERR: i32 = 1;
    (fault.signal, fault.code) == (libc::SIGSEGV as u32, SEGV_MAPERR)
}

/// The address that faulted. A signal that was sent has its sender in that field.
pub fn address(fault: &Fault) -> Option<u64> {
    (fault.code > 0 && fault.code != libc::SI_KERNEL).then_some(fault.address)
}
