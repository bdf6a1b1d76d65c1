//! What the shim and the collector must agree on. It knows nothing of hooks, rules or reports.
//!
//! [`FINGERPRINT`] keeps different builds apart, and trace files have types of their own. So all of this may change freely,
//! except where a comment says that traces depend on it.

pub mod api;
pub mod arch;
pub mod capture_range;
pub mod checks;
pub mod clock;
pub mod hlo;
pub mod kernel_check;
pub mod libraries;
pub mod marks;
pub mod message;
pub mod nccl;
pub mod os;
pub mod pool;
mod pool_words;
pub mod race;
pub mod rank;
pub mod record;
pub mod region;
pub mod ring;
pub mod role;
pub mod sanitizer;
pub mod scalar;
pub mod search_paths;
pub mod settings;
pub mod shared;
pub mod signature;
pub mod status;
pub mod tensor;
pub mod tensor_layouts;
pub mod test_phase;
pub mod untraced;
pub mod values;
pub mod watch;

// The ring takes its atomics from here, so that its test can give it loom's instead.
use std::sync::atomic;

/// Holds the name under which the processes of `cutrace run` find their collector.
pub const SESSION_VARIABLE: &str = "CUTRACE_SESSION";

/// Holds `run`'s own command line, up to the program's name and quoted as in a shell.
pub const COMMAND_VARIABLE: &str = "CUTRACE_SESSION_COMMAND";

/// Holds the options for plain `LD_PRELOAD`.
pub const OPTIONS_VARIABLE: &str = "CUTRACE_OPTIONS";

/// Differs between builds whose table of calls, or any source file of this crate, differs.
pub const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));

/// A random number other than 0.
pub fn random_token() -> std::io::Result<u64> {
    Ok(getrandom::u64()? | 1)
}
