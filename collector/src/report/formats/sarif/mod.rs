//! The report as SARIF 2.1.0, which code hosts and editors show beside the source. It keeps within the limits that
//! GitHub's "SARIF support for code scanning" gives.

mod paths;
mod result;

use crate::report::document::report::Report;
use crate::report::finish::Finding;
use crate::rules::{RULES, Rule, Severity};
use crate::text::counted;
use paths::SourceRoot;
use result::{ResultWriter, message};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// Code hosts refuse large files, so the stacks of a report share this many frames. `--json` has them whole.
const FRAMES_IN_ALL: usize = 40_000;
const FEWEST_FRAMES: usize = 2;
const MAX_RESULTS: usize = 25_000;
const MAX_DESCRIPTION_BYTES: usize = 1024;

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Value,
    invocations: [Value; 1],
    original_uri_base_ids: Value,
    results: Results<'a>,
}

struct Results<'a> {
    findings: &'a [Finding],
    /// Positions in `findings`, in order.
    shown: Vec<usize>,
    writer: ResultWriter,
}

/// Builds one result at a time, since a `Value` takes many times the memory of its text.
impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.shown.iter().map(|at| &self.findings[*at]).map(|finding| {
            self.writer.result(finding, finding.consequence_of.and_then(|at| self.shown.binary_search(&at).ok()))
        }))
    }
}

/// The positions of the `count` most severe, in order.
fn most_severe(severities: &[Severity], count: usize) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..severities.len());
    positions.sort_by_key(|at| severities[*at]);
    positions.truncate(count);
    positions.sort_unstable();
    positions
}

/// As many whole paragraphs as a description may have, or else as many sentences.
fn description(text: &str) -> &str {
    let start = &text[..text.floor_char_boundary(MAX_DESCRIPTION_BYTES)];
    let end = start.rfind("\n\n").or(start.rfind(". ").map(|stop| stop + 1));
    end.filter(|_| start.len() < text.len()).map_or(start, |end| &start[..end])
}

fn descriptor(rule: &Rule) -> Value {
    let help = if rule.help.is_empty() { String::new() } else { format!("\n\nHelp: {}", rule.help) };
    json!({
        "id": rule.id,
        "shortDescription": { "text": rule.summary },
        "fullDescription": { "text": description(rule.explanation) },
        "help": { "text": format!("{}{help}", rule.explanation) },
        "defaultConfiguration": { "level": rule.severity },
    })
}

impl Report {
    pub fn sarif(&self) -> impl Serialize {
        let shown = most_severe(&Vec::from_iter(self.findings.iter().map(|finding| finding.severity)), MAX_RESULTS);
        let left_out = (self.findings.len() - shown.len()) as u64;
        let cut = (left_out > 0).then(|| format!("{} did not fit in SARIF; see --json", counted(left_out, "finding")));
        let notices = self.notices.iter().map(|notice| (&notice.text, notice.makes_incomplete));
        // In SARIF, a notification of the level `error` means that the results are incomplete.
        let notices = notices.chain(cut.iter().map(|text| (text, true))).map(|(text, makes_incomplete)| {
            json!({ "level": if makes_incomplete { "error" } else { "warning" }, "message": message(text) })
        });
        let invocation = json!({
            "executionSuccessful": self.summary.complete && cut.is_none(),
            "toolExecutionNotifications": notices.collect::<Vec<_>>(),
        });
        let rules: Vec<_> = RULES.iter().copied().map(descriptor).collect();
        let most_frames = (FRAMES_IN_ALL / shown.len().max(1)).max(FEWEST_FRAMES);
        let writer = ResultWriter { root: SourceRoot::find(), most_frames };
        let run = Run {
            tool: json!({ "driver": { "name": "cutrace", "version": env!("CARGO_PKG_VERSION"), "rules": rules } }),
            invocations: [invocation],
            original_uri_base_ids: writer.root.base_ids(),
            results: Results { findings: &self.findings, shown, writer },
        };
        Log { schema: "https://json.schemastore.org/sarif-2.1.0.json", version: "2.1.0", runs: [run] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rules_description_fits_and_its_help_has_the_whole_explanation() {
        for rule in RULES {
            let descriptor = descriptor(rule);
            let text = |key: &str| descriptor[key]["text"].as_str().unwrap();
            for key in ["shortDescription", "fullDescription"] {
                assert!((1..=1024).contains(&text(key).chars().count()), "{key} of {}", rule.id);
            }
            assert!(
                text("fullDescription").ends_with('.') || text("fullDescription") == rule.explanation,
                "{}",
                rule.id
            );
            assert!(text("help").contains(rule.explanation) && text("help").contains(rule.help));
        }
    }

    #[test]
    fn notes_are_left_out_first() {
        use Severity::*;
        assert_eq!(most_severe(&[Note, Warning, Note, Error, Warning, Error], 3), [1, 3, 5]);
    }
}
