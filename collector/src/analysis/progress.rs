//! Shows on a terminal how far a long pass over a trace file has come.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fs::File;
use std::io::{self, Read};

/// A smaller trace gets no progress bar, since it is read in well under a second.
const SHOWN_FROM_BYTES: u64 = 1 << 20;

pub fn watch(file: File, task: Option<&'static str>) -> io::Result<impl Read + use<>> {
    let length = file.metadata()?.len();
    let style = ProgressStyle::with_template("cutrace: {msg} {wide_bar} {percent}%, {eta} left")
        .expect("the template is valid");
    let bar = task.filter(|_| length >= SHOWN_FROM_BYTES).map_or_else(ProgressBar::hidden, |task| {
        ProgressBar::new(length).with_style(style).with_message(task).with_finish(ProgressFinish::AndClear)
    });
    Ok(bar.wrap_read(file))
}
