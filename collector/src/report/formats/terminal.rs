//! The report as compiler-style messages.

use super::diagnostic::{Mark, diagnostic, line, short_kernel_name};
use crate::event::finding::{NoteKind, RelatedKind};
use crate::report::document::report::{Interrupted, Report};
use crate::report::finish::{Finding, Mistake, Place, Related, mistakes};
use crate::report::stacks::{Frame, Sources};
use crate::rules::Severity;
use crate::text::{self, counted, printable};
use annotate_snippets::{AnnotationKind, Group, Level};

/// More than this scrolls the first finding, which matters most, out of sight. `--json` has them all.
const FINDINGS_SHOWN: usize = 50;
const RELATED_SHOWN: usize = 12;
const CONSEQUENCES_SHOWN: usize = 4;
const HOW_TO_GET_LINES: &str = "to see source lines, compile with -g (/Zi for MSVC) and do not strip the program";

fn related(related: &Related) -> Mark<'_> {
    Mark { kind: AnnotationKind::Context, label: &related.label, place: &related.place }
}

/// What the findings of one report share while they are rendered.
struct Context {
    sources: Sources,
    several_processes: bool,
    has_advised_on_lines: bool,
}

impl Finding {
    /// Beneath its `cause`, it leaves out the calls and the help that the cause has shown.
    fn render(&self, cause: Option<&Self>, context: &mut Context) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let headline = self.headline();
        let title = Group::with_title(match cause {
            None => level.primary_title(printable(&headline)).id(self.rule),
            Some(_) => {
                let message = format!("{} [{}]", printable(&headline), self.rule);
                level.with_name("consequence").secondary_title(message)
            }
        });
        let is_new = |related: &&Related| cause.is_none_or(|cause| !cause.already_shows(related));
        let (unlikely, others): (Vec<_>, Vec<_>) = self.related.iter().partition(|it| it.kind == RelatedKind::Unlikely);
        let others: Vec<_> = others.into_iter().filter(is_new).collect();
        let more = (others.len().saturating_sub(RELATED_SHOWN) + unlikely.len()) as u64;
        let primary = Mark { kind: AnnotationKind::Primary, label: &self.label, place: &self.place };
        let marks: Vec<_> = [primary].into_iter().chain(others.into_iter().take(RELATED_SHOWN).map(related)).collect();
        let more = (more > 0).then(|| format!("--json has {}", counted(more, "more related call")));
        let repeats = (self.count > 1).then(|| format!("this happened {} times", text::number(self.count)));
        let process = match Vec::from_iter(self.ranks.iter().copied())[..] {
            [] if self.processes.len() > 1 => {
                Some(format!("in {} processes, first in {}", self.processes.len(), self.place.pid))
            }
            [] => context.several_processes.then(|| format!("in process {}", self.place.pid)),
            ref ranks => Some(format!("on {}", text::ranks(ranks))),
        };
        let more_arguments = (more.is_none() && self.notes.iter().any(|note| note.kind == NoteKind::Unlikely))
            .then(|| "--json has the arguments of more suspects".into());
        let notes = self.notes.iter().filter(|note| note.kind != NoteKind::Unlikely).map(|note| note.text.clone());
        let notes =
            notes.chain(more).chain(more_arguments).chain(repeats).chain(process).map(|note| line(Level::NOTE, &note));
        let mut footer: Vec<_> = notes.collect();
        if !self.help.is_empty() && cause.is_none() {
            footer.push(line(Level::HELP, &self.help));
        }
        if !context.has_advised_on_lines && self.needs_debug_information() {
            context.has_advised_on_lines = true;
            footer.push(line(Level::HELP, HOW_TO_GET_LINES));
        }
        diagnostic(title, &marks, footer, &mut context.sources)
    }

    /// The message. If that is about a kernel that an operator launched, the operator comes first.
    fn headline(&self) -> String {
        // A graph's kernel was launched by an operator during the capture.
        let mut launches = self.related.iter().filter(|related| related.place.call.contains("LaunchKernel"));
        let captured = launches.find_map(|launch| launch.place.operation.operator.as_ref());
        let operator =
            self.place.operation.operator.as_ref().or(captured.filter(|_| self.place.call.contains("GraphLaunch")));
        match (operator.filter(|_| self.kernel.is_some()), &self.assertion) {
            (Some(operator), Some(failed)) => {
                format!("assertion `{}` failed in {operator}", failed.first.text.trim_end())
            }
            (Some(operator), None) => format!("{operator}: {}", self.message.with_names(short_kernel_name)),
            (None, _) => self.message.to_string(),
        }
    }

    fn needs_debug_information(&self) -> bool {
        let mut places = self.related.iter().map(|related| &related.place).chain([&self.place]);
        self.place.stack.lead().is_some_and(Frame::lacks_debug_information)
            && !places.any(|place| place.stack.innermost_python().is_some())
    }

    /// Whether a call that is related to one of its consequences would say nothing new.
    fn already_shows(&self, related: &Related) -> bool {
        let is_same_call = |place: &Place| (place.tid, place.time_ns) == (related.place.tid, related.place.time_ns);
        let points_back =
            related.kind == RelatedKind::Cause && related.place.stack.frames() == self.place.stack.frames();
        points_back || self.related.iter().any(|own| is_same_call(&own.place))
    }
}

impl Mistake<'_> {
    fn render(&self, context: &mut Context) -> String {
        let mut out = self.cause.render(None, context);
        for consequence in self.consequences.iter().take(CONSEQUENCES_SHOWN) {
            out += &consequence.render(Some(self.cause), context);
        }
        if let more @ 1.. = self.consequences.len().saturating_sub(CONSEQUENCES_SHOWN) {
            out += &format!("--json has {}\n", counted(more as u64, "more consequence"));
        }
        out + "\n"
    }
}

impl Interrupted {
    fn render(&self, sources: &mut Sources) -> String {
        let Related { label, place, .. } = &self.at;
        let message = format!("thread {} was in {} when process {} ended", place.tid, place.call, place.pid);
        let title = Group::with_title(Level::NOTE.primary_title(message));
        diagnostic(title, &[Mark { kind: AnnotationKind::Primary, label, place }], Vec::new(), sources) + "\n"
    }
}

impl Report {
    /// The whole report but for [`Self::last_line`]. It has colour codes, which the stream strips where they are unwanted.
    pub fn render(&self) -> String {
        self.render_findings() + &self.render_closing_lines()
    }

    pub fn render_closing_lines(&self) -> String {
        self.closing_lines().into_iter().map(|line| format!("cutrace: {}\n", printable(&line))).collect()
    }

    /// The findings, and the calls that were cut off.
    pub fn render_findings(&self) -> String {
        let several_processes = self.processes.len() > 1;
        let mut context = Context { sources: Sources::default(), several_processes, has_advised_on_lines: false };
        let mistakes = mistakes(&self.findings);
        let mut shown: Vec<_> = mistakes.iter().enumerate().collect();
        shown.sort_by_key(|(_, mistake)| mistake.severity());
        shown.truncate(FINDINGS_SHOWN);
        shown.sort_by_key(|(at, _)| *at);
        let mut out: String = shown.iter().map(|(_, mistake)| mistake.render(&mut context)).collect();
        let unexplained = self.interrupted.iter().filter(|call| !call.explained);
        out.extend(unexplained.take(FINDINGS_SHOWN).map(|call| call.render(&mut context.sources)));
        if mistakes.len() > FINDINGS_SHOWN {
            let all = mistakes.len();
            out += &format!("cutrace: {FINDINGS_SHOWN} of {all} findings are shown; --json writes them all\n");
        }
        out
    }
}
