//! `cutrace diff`: compares how two runs ended, their findings, and their values or else their calls.

mod calls;
mod section;
mod threads;
mod time;
mod values;

pub use time::TimeComparison;

use super::finish::{Finding, Policy};
use crate::analysis::Results;
use crate::report::document::report::Report;
use crate::rules::Findings;
use crate::text::{counted, printable};
use anyhow::Result;
use section::{NAMES, Section, sides};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// Serialized, it is what `--json` writes.
#[derive(Serialize)]
pub struct Comparison {
    version: u32,
    traces: [String; 2],
    /// The runs behaved differently. What they ran on is not behaviour.
    pub differs: bool,
    /// The values of both whole runs were compared.
    complete: bool,
    sections: Vec<Section>,
    findings: Vec<Finding>,
    #[serde(skip)]
    shown_findings: String,
}

fn plain(title: &str, [first, second]: [String; 2]) -> Section {
    if first == second {
        Section { title: format!("{title}: the same, {first}"), lines: Vec::new(), differs: false }
    } else {
        Section { title: format!("{title}: different"), lines: sides([first, second]), differs: true }
    }
}

fn endings(report: &Report) -> String {
    let mut endings: Vec<_> = report
        .processes
        .iter()
        .map(|process| {
            process
                .signal
                .clone()
                .or(process.exit_code.map(|code| format!("exit code {code}")))
                .unwrap_or("unknown".into())
        })
        .collect();
    endings.sort();
    endings.dedup();
    if endings.is_empty() { "no process used CUDA".into() } else { endings.join(", ") }
}

fn findings(reports: &[Report; 2]) -> Section {
    let [first, second] = reports.each_ref().map(|report| {
        let described = report.findings.iter().map(|finding| {
            let lead = finding.place.stack.lead();
            let key = (
                finding.rule,
                finding.severity,
                finding.place.call,
                lead.map(|frame| (frame.function.clone(), frame.line)),
            );
            let place = finding.place.stack.source_suffix();
            (key, format!("{}[{}]: {}{place}", finding.severity.name(), finding.rule, finding.message))
        });
        described.collect::<BTreeMap<_, _>>()
    });
    let only = [(&first, &second), (&second, &first)].into_iter().zip(NAMES).flat_map(|((own, other), name)| {
        own.iter().filter(|(key, _)| !other.contains_key(key)).map(move |(_, text)| format!("only in {name}: {text}"))
    });
    let lines: Vec<_> = only.collect();
    let verdict = if lines.is_empty() {
        format!("the same, {}", counted(first.len() as u64, "finding"))
    } else {
        "different".into()
    };
    Section { title: format!("findings: {verdict}"), differs: !lines.is_empty(), lines }
}

fn lost_records(counts: [u64; 2]) -> Option<Section> {
    let title = "lost records: these may hide a difference, or be all that one consists of".into();
    (counts != [0, 0]).then(|| Section { title, lines: sides(counts.map(|it| counted(it, "record"))), differs: false })
}

pub fn compare(paths: [&Path; 2], mut results: [Results; 2], policy: &Policy) -> Result<Comparison> {
    let runs = [0, 1].map(|side| (paths[side], &results[side]));
    let reports = runs.map(|(_, run)| Report::new(std::slice::from_ref(run), policy));
    let mut sections = vec![
        Section { differs: false, ..plain("platform", runs.map(|(_, run)| run.catalog.platform.to_string())) },
        plain("ending", reports.each_ref().map(endings)),
        findings(&reports),
    ];
    sections.extend(lost_records(runs.map(|(_, run)| run.totals.dropped)));
    let values = values::compare(runs, policy)?;
    // Runs that compute the same still make different calls, wherever a library waits, caches or tunes.
    if !values.is_compared {
        sections.extend(threads::compare(runs)?);
    }
    sections.push(values.section);
    // The first difference is rendered like any finding, through a report that has no other.
    results.iter_mut().for_each(|run| run.findings = Findings::default());
    if let Some((side, finding)) = values.finding {
        results[side].findings.adopt(vec![finding]);
    }
    let ([first, _], mut report) = (reports, Report::new(&results, policy));
    (report.interrupted, report.processes) = (Vec::new(), first.processes);
    Ok(Comparison {
        version: 1,
        traces: paths.map(|path| path.display().to_string()),
        differs: sections.iter().any(|section| section.differs),
        complete: values.is_complete,
        sections,
        shown_findings: report.render_findings(),
        findings: report.findings,
    })
}

impl Comparison {
    pub fn render(&self) -> String {
        let body = self.sections.iter().flat_map(|Section { title, lines, .. }| {
            [title.clone()].into_iter().chain(lines.iter().map(|line| format!("  {line}")))
        });
        let lines = sides(self.traces.clone()).into_iter().chain(body);
        let text: String = lines.map(|line| format!("{}\n", printable(&line))).collect();
        if self.findings.is_empty() { text } else { format!("{text}\n{}\n", self.shown_findings.trim_end()) }
    }
}
