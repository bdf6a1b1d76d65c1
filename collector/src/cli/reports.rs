//! Writes the report into the files that were asked for.

use super::args::Reports;
use super::destination::{Destination, cannot_write};
use super::report_file::ReportFile;
use crate::report::{Report, suppressions};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub struct ReportFiles {
    json: Option<ReportFile>,
    sarif: Option<ReportFile>,
    suppressions: Option<PathBuf>,
}

impl ReportFiles {
    pub fn reserve(names: &Reports, pid: u32) -> Self {
        let reserve = |path: &Option<PathBuf>| path.as_deref().map(|path| ReportFile::reserve(path, pid));
        Self { json: reserve(&names.json), sarif: reserve(&names.sarif), suppressions: names.gen_suppressions.clone() }
    }

    /// Gives the result for each file.
    pub fn write(&mut self, report: &Report) -> Vec<(&Path, Result<()>)> {
        let mut results = Vec::new();
        if let Some(file) = &mut self.json {
            let result = file.write(|out| serde_json::to_writer_pretty(out, report));
            results.push((file.path.as_path(), result));
        }
        if let Some(file) = &mut self.sarif {
            // It nests so deeply that indentation would be most of the file.
            let result = file.write(|out| serde_json::to_writer(out, &report.sarif()));
            results.push((file.path.as_path(), result));
        }
        if let Some(path) = &self.suppressions {
            results.push((path, add_suppressions(report, path).with_context(cannot_write(path))));
        }
        results
    }
}

fn add_suppressions(report: &Report, path: &Path) -> Result<()> {
    match Destination::of(path) {
        Destination::File(_) => suppressions::add(path, report.suppressions()),
        stream => stream.write(|out| suppressions::write(out, report.suppressions())),
    }
}
