//! What describes a rule.

use serde::Serialize;

pub struct Rule {
    pub id: &'static str,
    /// The highest severity that the rule reports.
    pub severity: Severity,
    pub summary: &'static str,
    pub explanation: &'static str,
    pub help: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The mistake is certain.
    Error,
    /// It is very likely a bug.
    Warning,
    /// It is only a lead, which the report shows with `--notes`.
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    /// A note if `doubtful`, and otherwise itself.
    pub fn unless(self, doubtful: bool) -> Self {
        if doubtful { Self::Note } else { self }
    }
}
