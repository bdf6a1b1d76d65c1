//! Reads a suppression file, and adds to one.

use super::entry::Entry;
use crate::rules::{self, RULES};
use crate::text::counted;
use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use toml::Spanned;
use wildmatch::WildMatch;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: Option<Spanned<u32>>,
    #[serde(default)]
    suppress: Vec<Spanned<StoredEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredEntry {
    rule: Option<Spanned<String>>,
    function: Option<String>,
    module: Option<String>,
    file: Option<String>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    // Another rank may be adding to it.
    let _ = file.lock_shared();
    parse_file(&contents(&file, path)?, path)
}

fn text(entry: &Entry) -> Result<String> {
    Ok(format!("\n[[suppress]]\n{}", toml::to_string(entry)?))
}

/// Writes each entry once, to a pipe or a device.
pub fn write(out: &mut dyn Write, entries: impl Iterator<Item = Entry>) -> Result<()> {
    let mut known = FxHashSet::default();
    entries.filter(|entry| known.insert(entry.clone())).try_for_each(|entry| Ok(write!(out, "{}", text(&entry)?)?))
}

/// Adds the entries that the file lacks, as far as it has room, and keeps what someone wrote in it.
pub fn add(path: &Path, entries: impl Iterator<Item = Entry>) -> Result<()> {
    let mut file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    // The ranks of a job share the file. Where the file system has no locks, they do without.
    let _ = file.lock();
    let old = contents(&file, path)?;
    let mut known: FxHashSet<_> = parse_file(&old, path)?.into_iter().collect();
    let (mut all, mut left_out) = (old.clone(), 0);
    for entry in entries.filter(|entry| known.insert(entry.clone())) {
        let text = text(&entry)?;
        if (all.len() + text.len()) as u64 <= MAX_FILE_BYTES {
            all.extend(text.bytes());
        } else {
            left_out += 1;
        }
    }
    ensure!(
        old.is_empty() || parse(&all).is_ok(),
        "entries can only be added to a file that lists them as [[suppress]]"
    );
    if let Err(error) = file.write_all(&all[old.len()..]) {
        // Half an entry would spoil the file.
        let _ = file.set_len(old.len() as u64);
        return Err(error.into());
    }
    ensure!(
        left_out == 0,
        "a suppression file may have at most 4 MiB, which left out {}; use wildcards, or a second file",
        counted(left_out, "suppression")
    );
    Ok(())
}

fn contents(file: &File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{}: a suppression file may have at most 4 MiB", path.display());
    Ok(bytes)
}

fn parse_file(bytes: &[u8], path: &Path) -> Result<Vec<Entry>> {
    parse(bytes).map_err(|(offset, why)| {
        let line = bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1;
        anyhow!("{}:{line}: {why}", path.display())
    })
}

/// An error comes with its offset.
fn parse(bytes: &[u8]) -> Result<Vec<Entry>, (usize, String)> {
    let text = str::from_utf8(bytes).map_err(|error| (error.valid_up_to(), "this is not UTF-8".to_owned()))?;
    let document: Document = toml::from_str(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        (offset, format!("{}{}", error.message(), quoted_line(text, offset)))
    })?;
    if let Some(version) = document.version.filter(|version| *version.get_ref() != VERSION) {
        return Err((
            version.span().start,
            format!("this is version {version}, and this cutrace reads version {VERSION}"),
        ));
    }
    document.suppress.into_iter().map(check_entry).collect()
}

/// The line at `offset`, in which a look-alike such as a no-break space is spelled out.
fn quoted_line(text: &str, offset: usize) -> String {
    const LONGEST: usize = 80;
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().chars().take(LONGEST);
    let shown: String =
        line.map(|it| if it.is_ascii() { it.into() } else { it.escape_unicode().to_string() }).collect();
    if shown.is_empty() { shown } else { format!(", in: {shown}") }
}

fn check_entry(stored: Spanned<StoredEntry>) -> Result<Entry, (usize, String)> {
    let (start, StoredEntry { rule, function, module, file, .. }) = (stored.span().start, stored.into_inner());
    if let Some(rule) = &rule {
        let pattern = WildMatch::new(rule.get_ref());
        if !RULES.iter().any(|rule| pattern.matches(rule.id)) {
            rules::find(rule.get_ref()).map_err(|why| (rule.span().start, why))?;
        }
    }
    // A trace's paths have forward slashes on every system, and a pattern may start at any folder.
    let file = file.map(|path| path.replace('\\', "/").trim_start_matches("./").to_owned());
    let entry = Entry { rule: rule.map(Spanned::into_inner), function, module, file };
    if entry == Entry::default() {
        return Err((start, "an entry needs a rule, a function, a module or a file".into()));
    }
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_mangled_file_gives_entries_or_a_place_in_it(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..8)) {
            let mut bytes = b"version = 1\n[[suppress]]\nrule = \"use-*\"\nfile = 'a?.cu'\n[[suppress]]\nmodule = \"\\u00e9\"\n".to_vec();
            prop_assert_eq!(parse(&bytes).map(|entries| entries.len()), Ok(2));
            for (at, byte) in &changes { *at.get_mut(&mut bytes) = if *byte < 240 { byte & 0x7f } else { *byte }; }
            prop_assert!(parse(&bytes).map_or_else(|(offset, why)| offset <= bytes.len() && !why.is_empty(), |entries| entries.len() <= 2));
        }
    }
}
