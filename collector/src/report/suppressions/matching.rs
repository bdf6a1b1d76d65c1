//! Finds the entries that match a finding without trying each.
//!
//! A pattern can only match a text that contains the pattern's literal parts. So each entry is filed under its rarest
//! literal part, and one search of a frame for all of those parts gives the few entries that are worth trying.

use super::entry::Entry;
use crate::report::stacks::Frame;
use crate::rules::Rule;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use wildmatch::WildMatch;

#[derive(Clone, Default)]
pub struct Suppressions {
    /// Searches for the literal parts that entries are filed under. It is `None` if there are none.
    literals: Option<AhoCorasick>,
    /// The entries under each of those parts, in the order of `literals`.
    by_literal: Vec<Vec<Patterns>>,
    /// The entries that have only a rule, or only wildcards.
    without_literal: Vec<Patterns>,
}

#[derive(Clone)]
struct Patterns {
    rule: Option<WildMatch>,
    /// The patterns for the function, the module and the file of one frame.
    frame: [Option<WildMatch>; 3],
}

fn literal_parts(entry: &Entry) -> impl Iterator<Item = &str> {
    let patterns = entry.frame_patterns().into_iter().flatten();
    patterns.flat_map(|pattern| pattern.split(['*', '?'])).filter(|part| !part.is_empty())
}

impl Suppressions {
    pub fn new(entries: &[Entry]) -> Result<Self> {
        let entries: FxHashSet<&Entry> = entries.iter().collect();
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        for part in entries.iter().flat_map(|entry| literal_parts(entry)) {
            *uses.entry(part).or_default() += 1;
        }
        let (mut by_literal, mut without_literal) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for entry in entries {
            match literal_parts(entry).min_by_key(|part| (uses[part], Reverse(part.len()))) {
                Some(part) => by_literal.entry(part).or_default().push(Patterns::new(entry)),
                None => without_literal.push(Patterns::new(entry)),
            }
        }
        let (literals, by_literal): (Vec<_>, Vec<_>) = by_literal.into_iter().unzip();
        // The other kinds search faster, but take much longer to build.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&literals);
        let literals = if literals.is_empty() { None } else { Some(build().map_err(anyhow::Error::msg)?) };
        Ok(Self { literals, by_literal, without_literal })
    }

    pub fn is_empty(&self) -> bool {
        self.by_literal.is_empty() && self.without_literal.is_empty()
    }

    pub fn matches(&self, rule: &Rule, frames: &[Frame]) -> bool {
        let matches_in =
            |patterns: &Patterns, frame: &Frame| patterns.matches_rule(rule) && patterns.matches(texts(frame));
        let is_for_whole_rule =
            |patterns: &Patterns| patterns.frame.iter().all(Option::is_none) && patterns.matches_rule(rule);
        self.without_literal.iter().any(is_for_whole_rule)
            || frames.iter().any(|frame| self.candidates(texts(frame)).any(|patterns| matches_in(patterns, frame)))
    }

    /// Every entry that may match a frame with this function, module and file.
    fn candidates<'a>(&'a self, texts: [Option<&'a str>; 3]) -> impl Iterator<Item = &'a Patterns> {
        let search = |text| self.literals.iter().flat_map(move |literals| literals.find_overlapping_iter(text));
        let found = texts.into_iter().flatten().flat_map(search);
        found.flat_map(|found| &self.by_literal[found.pattern().as_usize()]).chain(&self.without_literal)
    }
}

fn texts(frame: &Frame) -> [Option<&str>; 3] {
    [&frame.function, &frame.module, &frame.file].map(Option::as_deref)
}

impl Patterns {
    fn new(entry: &Entry) -> Self {
        Self {
            rule: entry.rule.as_deref().map(WildMatch::new),
            frame: entry.frame_patterns().map(|pattern| pattern.map(WildMatch::new)),
        }
    }

    fn matches_rule(&self, rule: &Rule) -> bool {
        self.rule.as_ref().is_none_or(|pattern| pattern.matches(rule.id))
    }

    /// A file may also match from any of its folders on.
    fn matches(&self, [function, module, file]: [Option<&str>; 3]) -> bool {
        let fits = |pattern: &Option<WildMatch>, text: Option<&str>| {
            pattern.as_ref().is_none_or(|pattern| text.is_some_and(|text| pattern.matches(text)))
        };
        let mut file_ends = file.into_iter().flat_map(|file| file.match_indices('/').map(|(at, _)| &file[at + 1..]));
        let [for_function, for_module, for_file] = &self.frame;
        fits(for_function, function)
            && fits(for_module, module)
            && (fits(for_file, file) || file_ends.any(|end| fits(for_file, Some(end))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::option::of;
    use proptest::prelude::*;

    #[test]
    fn a_frame_is_tried_against_few_of_many_entries() {
        for pattern in ["step_N_of_many", "*step_N_of*", "solver::*_N_?f_many"] {
            let entry = |number: u32| Entry {
                function: Some(pattern.replace('N', &number.to_string())),
                file: Some("solver.cu".into()),
                ..Entry::default()
            };
            let all = Suppressions::new(&Vec::from_iter((0..10_000).map(entry))).unwrap();
            let frame = [Some("solver::step_4321_of_many"), Some("app"), Some("/src/solver.cu")];
            assert_eq!(all.candidates(frame).count(), 1, "{pattern}");
        }
    }

    proptest! {
        #[test]
        fn the_index_finds_what_trying_each_entry_finds(
            patterns in prop::collection::vec([of("[ab/*?]{0,3}"), of("[ab*?]{0,3}"), of("[ab/*?]{0,3}")], 0..6),
            texts in [of("[ab/]{0,3}"), of("[ab]{0,3}"), of("[ab/]{0,4}")],
        ) {
            let entries = Vec::from_iter(patterns.into_iter().map(|[function, module, file]| Entry { rule: None, function, module, file }));
            let texts = texts.each_ref().map(Option::as_deref);
            let found = Suppressions::new(&entries).unwrap().candidates(texts).any(|patterns| patterns.matches(texts));
            prop_assert_eq!(found, entries.iter().any(|entry| Patterns::new(entry).matches(texts)));
        }
    }
}
