//! What each rule means.

use super::advice::Waste;
use crate::rules::{RULES, no_such_rule};
use anyhow::{Context, Result};

const WIDTH: usize = 100;

/// A rule for findings, or one for the advice of `stats`.
struct Entry {
    id: &'static str,
    /// Its severity, or `advice`.
    kind: &'static str,
    summary: &'static str,
    explanation: &'static str,
    help: &'static str,
}

fn entries() -> impl Iterator<Item = Entry> {
    let findings = RULES.iter().map(|it| (it.id, it.severity.name(), it.summary, it.explanation, it.help));
    let advice = Waste::ALL.map(Waste::rule).map(|it| (it.id, "advice", it.summary, it.explanation, it.help));
    findings.chain(advice).map(|(id, kind, summary, explanation, help)| Entry { id, kind, summary, explanation, help })
}

pub fn list() -> String {
    let width = entries().map(|rule| rule.id.len()).max().unwrap_or(0);
    entries().map(|rule| format!("{:width$}  {:7}  {}\n", rule.id, rule.kind, rule.summary)).collect()
}

pub fn one(id: &str) -> Result<String> {
    let rule = entries().find(|rule| rule.id == id).with_context(|| no_such_rule(id))?;
    Ok(format!("{} ({})\n\n{}", rule.id, rule.kind, body(&rule)))
}

fn body(rule: &Entry) -> String {
    let fix = if rule.help.is_empty() { String::new() } else { format!("\n\nTo fix it, {}.", rule.help) };
    textwrap::fill(&format!("{}.\n\n{}{fix}", rule.summary, rule.explanation), WIDTH) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `UPDATE_EXPECT=1 cargo test` rewrites the page.
    #[test]
    fn the_manual_says_what_the_rules_say() {
        let rows = entries().map(|rule| format!("| [`{0}`](#{0}) | {1} | {2} |\n", rule.id, rule.kind, rule.summary));
        let sections = entries().map(|rule| format!("\n## {}\n\n{}", rule.id, body(&rule)));
        let page =
            format!("{}{}{}", include_str!("rules-preface.md"), rows.collect::<String>(), sections.collect::<String>());
        expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md")].assert_eq(&page);
    }
}
