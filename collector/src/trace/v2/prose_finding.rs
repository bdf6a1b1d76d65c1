//! Migrates a finding that cutrace 0.1 saved under `--keep`. Its facts have to be recovered from its text.

use super::fields::{BadAccess, CoreDump, DeviceAssertion};
use super::framing::{DecodeError, Tag, read_fields};
use super::rundown_fields::{Meeting, Site};
use super::stored::{Id, LoadContext, Stored};
use crate::event::Event;
use crate::event::finding::{Details, Note, NoteKind, Related, RelatedKind, Subject};
use crate::event::rundown::SavedFinding;
use crate::text::{Part, Phrase};
use serde::Deserialize;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

pub const TAG: Tag = 116;

#[derive(Deserialize)]
struct ProseFinding<'a> {
    id: u64,
    cause: Option<u64>,
    rule: String,
    severity: String,
    message: &'a str,
    site: Site,
    label: &'a str,
    related: Vec<(&'a str, Site)>,
    notes: Vec<&'a str>,
    help: String,
    /// Each is a note in steps. A step has words, the line of a call, and more words.
    chains: Vec<Vec<(&'a str, Option<Site>, &'a str)>>,
    dump: Option<Box<CoreDump<'a>>>,
    assertion: Option<DeviceAssertion<'a>>,
    failed_threads: u64,
    unlikely_related: Range<u64>,
    unlikely_chains: Range<u64>,
    kernel_access: Option<Box<BadAccess<'a>>>,
    count: u64,
    is_leak: bool,
    processes: Vec<Id>,
    ranks: Vec<u32>,
    meeting: Option<Meeting>,
}

pub fn read(fields: &[u8], buffer: &mut Vec<u8>, context: &mut LoadContext) -> Result<Event, DecodeError> {
    let old: ProseFinding<'_> = read_fields(fields, buffer)?;
    let (mut related, mut notes) = (Vec::new(), Vec::new());
    for (at, (label, site)) in (0..).zip(old.related) {
        let is_cause = label.starts_with("may be explained by") && label.contains('[');
        let kind = if is_cause { RelatedKind::Cause } else { RelatedKind::Plain };
        let kind = if old.unlikely_related.contains(&at) { RelatedKind::Unlikely } else { kind };
        related.push(Related { kind, label: phrase(label), site: site.load(context)? });
    }
    for (at, chain) in (0..).zip(old.chains) {
        let mut note =
            Note::new(if old.unlikely_chains.contains(&at) { NoteKind::Unlikely } else { NoteKind::Plain }, "");
        for (step, (before, site, after)) in chain.into_iter().enumerate() {
            let arrow = if step > 0 { " -> " } else { "" };
            note = note.then(format!("{arrow}{before}"), site.load(context)?).then(after, None);
        }
        notes.push(note);
    }
    let kind = |text: &str| if text.contains("of the communicator") { NoteKind::UnseenRanks } else { NoteKind::Plain };
    notes.extend(old.notes.into_iter().map(|text| Note::new(kind(text), text)));
    let (dump, failed_threads) = (old.dump.load(context)?, old.failed_threads);
    let details = match (old.kernel_access, old.rule.as_str()) {
        (Some(access), _) => Details::Access(access.load(context)?),
        (_, "kernel-fault") => Details::Fault { assertion: old.assertion.load(context)?, failed_threads, dump },
        (_, "hang") => Details::Hang { meeting: old.meeting.load(context)?, dump },
        _ if old.is_leak => Details::Leak,
        _ => Details::None,
    };
    let (message, without_numbers) =
        (phrase(old.message), old.message.replace(|c: char| c.is_ascii_digit() || c == ',', ""));
    Ok(Event::Finding(Box::new(SavedFinding {
        id: old.id,
        cause: old.cause,
        rule: old.rule,
        severity: old.severity,
        site: old.site.load(context)?,
        subject: Subject { kernel: message.first_kernel(), object: None },
        variant: BuildHasherDefault::<DefaultHasher>::default().hash_one(without_numbers),
        message,
        label: phrase(old.label),
        related,
        notes,
        help: old.help,
        details,
        count: old.count,
        processes: old.processes.load(context)?,
        ranks: old.ranks,
    })))
}

fn phrase(text: &str) -> Phrase {
    let mut pieces = text.split("kernel `");
    let first = Phrase::from(pieces.next().unwrap_or_default());
    pieces.fold(first, |all, piece| match piece.split_once('`') {
        Some((name, rest)) => all + Part::Kernel(name.into()) + rest,
        None => all + format!("kernel `{piece}"),
    })
}
