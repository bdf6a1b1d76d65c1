//! Runs events through the model and the rules, and keeps what a report needs.

mod activity;
mod captured;
mod files;
mod job;
mod kept;
mod process_state;
mod progress;
mod results;
mod run;
mod segments;
mod totals;

pub use activity::Activity;
pub use files::{analyze_file, analyze_job, replay, replay_with_events};
pub use job::Uncompared;
pub use kept::save_summary;
pub use process_state::{BusyStream, ProcessState};
pub use results::{KeptPart, Results};
pub use run::{Analysis, LastingFault};
pub use segments::Segments;
pub use totals::{RaceTotals, ValueTotals};
