//! One topic of a comparison, as it is printed.

pub use crate::rules::first_difference::NAMES;
use serde::Serialize;

#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub lines: Vec<String>,
    pub differs: bool,
}

pub fn sides(lines: [String; 2]) -> Vec<String> {
    NAMES.iter().zip(lines).map(|(name, line)| format!("{name}: {line}")).collect()
}
