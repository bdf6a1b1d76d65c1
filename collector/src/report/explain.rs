//! What each rule means.

use crate::rules::{self, RULES, Rule};
use anyhow::Result;

const WIDTH: usize = 100;

pub fn list() -> String {
    let width = RULES.iter().map(|rule| rule.id.len()).max().unwrap_or(0);
    RULES.iter().map(|rule| format!("{:width$}  {:7}  {}\n", rule.id, rule.severity.name(), rule.summary)).collect()
}

pub fn one(id: &str) -> Result<String> {
    let rule = rules::find(id).map_err(anyhow::Error::msg)?;
    Ok(format!("{} ({})\n\n{}", rule.id, rule.severity.name(), body(rule)))
}

fn body(rule: &Rule) -> String {
    let fix = if rule.help.is_empty() { String::new() } else { format!("\n\nTo fix it, {}.", rule.help) };
    textwrap::fill(&format!("{}.\n\n{}{fix}", rule.summary, rule.explanation), WIDTH) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `UPDATE_EXPECT=1 cargo test` rewrites the page.
    #[test]
    fn the_manual_says_what_the_rules_say() {
        let rows = RULES
            .iter()
            .map(|rule| format!("| [`{0}`](#{0}) | {1} | {2} |\n", rule.id, rule.severity.name(), rule.summary));
        let sections = RULES.iter().map(|rule| format!("\n## {}\n\n{}", rule.id, body(rule)));
        let page =
            format!("{}{}{}", include_str!("rules-preface.md"), rows.collect::<String>(), sections.collect::<String>());
        expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md")].assert_eq(&page);
    }
}
