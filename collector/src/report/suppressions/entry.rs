//! One entry of a suppression file.

use crate::report::stacks::Frame;
use crate::text::file_name;
use serde::Serialize;

/// Each field is a pattern.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Entry {
    pub rule: Option<String>,
    pub function: Option<String>,
    pub module: Option<String>,
    pub file: Option<String>,
}

impl Entry {
    /// An entry for a finding of `rule`, by the frame that its stack leads with. Lines change too often to be used.
    /// `None` for a frame without any name, since the entry would then hide the whole rule.
    pub fn for_finding(rule: &str, lead: &Frame) -> Option<Self> {
        let file = lead.file.as_deref().map(file_name).map(String::from);
        let module = lead.module.clone().filter(|_| file.is_none());
        let entry = Self { rule: Some(rule.into()), function: lead.function.clone(), module, file };
        entry.frame_patterns().iter().any(Option::is_some).then_some(entry)
    }

    /// The patterns that one frame has to match.
    pub(super) fn frame_patterns(&self) -> [Option<&str>; 3] {
        [&self.function, &self.module, &self.file].map(Option::as_deref)
    }
}
