//! The report as compiler-style messages.

use super::document::{Finding, Interrupted, Place, Related, Report};
use super::source::{Sources, short_path};
use crate::rules::Severity;
use crate::text::{self, counted, printable};
use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

/// More than this scrolls the first finding, which matters most, out of sight. `--json` has them all.
const FINDINGS_SHOWN: usize = 50;
const CALLERS_SHOWN: usize = 6;
const RELATED_SHOWN: usize = 12;

struct Mark<'a> {
    kind: AnnotationKind,
    label: &'a str,
    place: &'a Place,
}

fn line(level: Level<'static>, text: &str) -> Element<'static> {
    level.message(printable(text).into_owned()).into()
}

fn related(related: &Related) -> Mark<'_> {
    Mark { kind: AnnotationKind::Context, label: &related.label, place: &related.place }
}

impl Mark<'_> {
    fn file_and_line(&self) -> Option<(&str, u32)> {
        let frame = self.place.stack.lead()?;
        frame.file.as_deref().zip(frame.line)
    }

    fn is_on_line_of(&self, other: &Self) -> bool {
        self.file_and_line().map_or(self.location() == other.location(), |line| Some(line) == other.file_and_line())
    }

    fn location(&self) -> String {
        self.place.stack.lead().map_or("an unknown place".into(), ToString::to_string)
    }
}

/// Quotes each call's line, or where that is not at hand, says where it is. The first mark is the offending call.
fn quote<'a>(marks: &[Mark<'_>], sources: &'a Sources) -> Vec<Element<'a>> {
    let (mut elements, mut unquoted) = (Vec::new(), Vec::new());
    let mut snippets: Vec<(&str, Snippet<'a, _>)> = Vec::new();
    for mark in marks {
        let found = mark
            .file_and_line()
            .and_then(|(file, line)| Some((file, sources.get(file)?, sources.get(file)?.span(line)?)));
        match found {
            Some((file, source, span)) => {
                let at = snippets.iter().position(|(known, _)| *known == file).unwrap_or(snippets.len());
                if at == snippets.len() {
                    snippets
                        .push((file, Snippet::source(&source.text).path(printable(&short_path(file)).into_owned())));
                }
                let label = Some(printable(mark.label).into_owned()).filter(|label| !label.is_empty());
                snippets[at].1 = snippets[at].1.clone().annotation(mark.kind.span(span).label(label));
            }
            None if mark.kind == AnnotationKind::Primary => {
                elements.push(Origin::path(printable(&mark.location()).into_owned()).into());
                unquoted.extend((!mark.label.is_empty()).then(|| line(Level::NOTE, mark.label)));
            }
            None => {
                unquoted
                    .push(line(Level::NOTE, &format!("{}: {} in {}", mark.label, mark.place.call, mark.location())));
            }
        }
    }
    elements.extend(snippets.into_iter().map(|(_, snippet)| snippet.into()));
    elements.extend(unquoted);
    elements
}

fn callers(title: &str, place: &Place) -> Option<Element<'static>> {
    let frames: Vec<String> =
        place.stack.callers().take(CALLERS_SHOWN).map(|frame| printable(&frame.to_string()).into()).collect();
    (!frames.is_empty()).then(|| Level::NOTE.with_name(printable(title).into_owned()).message(frames.join("\n")).into())
}

fn diagnostic(title: Group<'_>, marks: &[Mark<'_>], footer: Vec<Element<'static>>, sources: &mut Sources) -> String {
    for (file, _) in marks.iter().filter_map(Mark::file_and_line) {
        sources.load(file);
    }
    // When calls go through one wrapper, its line alone does not tell them apart.
    let shares_line = |mark: &&Mark<'_>| marks.iter().filter(|other| other.is_on_line_of(mark)).count() > 1;
    let others =
        marks[1..].iter().filter(shares_line).filter_map(|mark| callers(&format!("{}, from", mark.label), mark.place));
    let group = title.elements(quote(marks, sources)).elements(callers("called from", marks[0].place)).elements(others);
    Renderer::styled().render(&[group.elements(footer)]) + "\n\n"
}

impl Finding {
    fn render(&self, several_processes: bool, sources: &mut Sources) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let title = Group::with_title(level.primary_title(printable(&self.message)).id(self.rule));
        let primary = Mark { kind: AnnotationKind::Primary, label: &self.label, place: &self.place };
        let marks: Vec<_> = [primary].into_iter().chain(self.related.iter().take(RELATED_SHOWN).map(related)).collect();
        let more = self.related.len().saturating_sub(RELATED_SHOWN) as u64;
        let more = (more > 0).then(|| format!("--json has {}", counted(more, "more related call")));
        let repeats = (self.count > 1).then(|| format!("this happened {} times", text::number(self.count)));
        let process = match Vec::from_iter(self.ranks.iter().copied())[..] {
            [] if self.processes.len() > 1 => {
                Some(format!("in {} processes, first in {}", self.processes.len(), self.place.pid))
            }
            [] => several_processes.then(|| format!("in process {}", self.place.pid)),
            [rank] => Some(format!("on rank {rank}")),
            ref ranks => Some(format!("on ranks {}", text::ranges(ranks))),
        };
        let notes =
            self.notes.iter().cloned().chain(more).chain(repeats).chain(process).map(|note| line(Level::NOTE, &note));
        let help = (!self.help.is_empty()).then(|| line(Level::HELP, self.help));
        diagnostic(title, &marks, notes.chain(help).collect(), sources)
    }
}

impl Interrupted {
    fn render(&self, sources: &mut Sources) -> String {
        let Related { label, place } = &self.at;
        let message = format!("thread {} was in {} when process {} ended", place.tid, place.call, place.pid);
        let title = Group::with_title(Level::NOTE.primary_title(message));
        diagnostic(title, &[Mark { kind: AnnotationKind::Primary, label, place }], Vec::new(), sources)
    }
}

impl Report {
    /// With colour codes, for a stream that strips them where they are unwanted.
    pub fn render(&self) -> String {
        let mut sources = Sources::default();
        let mut shown: Vec<_> = self.findings.iter().enumerate().collect();
        shown.sort_by_key(|(_, finding)| finding.severity);
        shown.truncate(FINDINGS_SHOWN);
        shown.sort_by_key(|(at, _)| *at);
        let mut out: String =
            shown.iter().map(|(_, finding)| finding.render(self.processes.len() > 1, &mut sources)).collect();
        let unexplained = self.interrupted.iter().filter(|call| !call.explained);
        out.extend(unexplained.take(FINDINGS_SHOWN).map(|call| call.render(&mut sources)));
        out.extend(self.closing_lines().iter().map(|line| format!("cutrace: {}\n", printable(line))));
        out
    }

    fn closing_lines(&self) -> Vec<String> {
        let mut lines = self.notices.clone();
        if self.findings.len() > FINDINGS_SHOWN {
            lines.push(format!(
                "{FINDINGS_SHOWN} of {} findings are shown; --json writes them all",
                self.findings.len()
            ));
        }
        lines.extend(self.processes.iter().filter_map(|process| {
            Some(format!("process {} ({}) died of {}", process.pid, process.executable, process.signal.as_ref()?))
        }));
        let (summary, left) = (&self.summary, self.summary.alive_at_exit);
        let memory = format!("{} ({})", counted(left.allocations, "allocation"), text::bytes(left.bytes));
        let held = [(left.allocations, memory), (left.handles, counted(left.handles, "handle"))];
        let held: Vec<String> = held.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
        if !held.is_empty() {
            lines.push(format!("never released: {}; --leak-check lists them", held.join(" and ")));
        }
        lines.extend(summary.guard.iter().map(|guard| {
            let amount =
                |allocations, bytes| format!("{} ({})", counted(allocations, "allocation"), text::bytes(bytes));
            let reasons: Vec<_> = guard.reasons.iter().copied().collect();
            let rest = match guard.unguarded_allocations {
                0 => "none went unguarded".into(),
                count => format!("{} went unguarded: {}", amount(count, guard.unguarded_bytes), reasons.join("; ")),
            };
            format!("--guard placed {}, and {rest}", amount(guard.guarded_allocations, guard.guarded_bytes))
        }));
        if summary.calls > 0 {
            let hidden = self.findings.iter().all(|finding| finding.severity != Severity::Note);
            let notes = match summary.notes {
                0 => String::new(),
                count => format!(", {}{}", counted(count, "note"), if hidden { " (see --notes)" } else { "" }),
            };
            let notes = if summary.suppressed > 0 {
                format!("{notes}, {} suppressed", text::number(summary.suppressed))
            } else {
                notes
            };
            let processes = Some(self.processes.len() as u64).filter(|count| *count > 1);
            lines.push(format!(
                "{}, {}{notes} in {} ({}){}",
                counted(summary.errors, "error"),
                counted(summary.warnings, "warning"),
                counted(summary.calls, "call"),
                counted(summary.launches, "launch"),
                processes.map(|count| format!(" from {}", counted(count, "process"))).unwrap_or_default(),
            ));
        }
        lines
    }
}
