//! What killed a process. A trace from either system is read on both, so the names are not asked of the system.

use std::fmt;

/// The names of Linux's signals, from number 1 on.
const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];
const CTRL_C: u32 = 0xC000_013A;
const EXCEPTIONS: [(u32, &str); 14] = [
    (0x8000_0003, "breakpoint"),
    (0xC000_0005, "access violation"),
    (0xC000_0006, "in-page error"),
    (0xC000_001D, "illegal instruction"),
    (0xC000_007B, "invalid image format"),
    (0xC000_0094, "division by zero"),
    (0xC000_00FD, "stack overflow"),
    (0xC000_0135, "DLL not found"),
    (0xC000_0139, "entry point not found"),
    (CTRL_C, "Ctrl-C"),
    (0xC000_0142, "DLL initialization failed"),
    (0xC000_0374, "heap corruption"),
    (0xC000_0409, "abort or stack buffer overrun"),
    (0xE06D_7363, "C++ exception"),
];

/// A Linux signal number, or a Windows exception code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub u32);

impl Signal {
    pub const KILL: Self = Self(9);

    /// A process that dies of an exception has that one's code for its exit code.
    pub fn from_exception(code: u32) -> Option<Self> {
        const SYSTEM_ERROR: u32 = 0xC000;
        (code >> 16 == SYSTEM_ERROR || EXCEPTIONS.iter().any(|(known, _)| *known == code)).then_some(Self(code))
    }

    fn is_exception(self) -> bool {
        Self::from_exception(self.0).is_some()
    }

    /// Whether the process brought this on itself: an exception, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE or SIGSEGV.
    pub fn is_crash(self) -> bool {
        matches!(self.0, 4..=8 | 11) || self.is_exception() && self.0 != CTRL_C
    }

    /// The exit code that a shell reports for a process that died of this.
    pub fn exit_code(self) -> u32 {
        if self.is_exception() { self.0 } else { self.0.saturating_add(128) }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.0;
        match (SIGNALS.get(code.wrapping_sub(1) as usize), EXCEPTIONS.iter().find(|(known, _)| *known == code)) {
            (Some(name), _) => write!(out, "SIG{name}"),
            (_, Some((_, name))) => write!(out, "{code:#010X} ({name})"),
            _ if self.is_exception() => write!(out, "exception {code:#010X}"),
            _ => write!(out, "signal {code}"),
        }
    }
}
