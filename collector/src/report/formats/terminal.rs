//! The report as compiler-style messages.

use crate::event::finding::{NoteKind, RelatedKind};
use crate::frameworks::is_operator_kernel;
use crate::report::document::report::{Interrupted, Report};
use crate::report::finish::{Finding, Mistake, Place, Related, mistakes};
use crate::report::stacks::{Frame, SourceFile, Sources, short_path};
use crate::rules::Severity;
use crate::text::{self, Phrase, counted, printable};
use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

/// More than this scrolls the first finding, which matters most, out of sight. `--json` has them all.
const FINDINGS_SHOWN: usize = 50;
const CALLERS_SHOWN: usize = 6;
/// A finding with more calls than this shows fewer callers of each related call.
const FEW_CALLS: usize = 3;
const CALLERS_SHOWN_OF_MANY: usize = 3;
const PACKAGE_LINES_SHOWN: usize = 4;
const RELATED_SHOWN: usize = 12;
const CONSEQUENCES_SHOWN: usize = 4;
const HOW_TO_GET_LINES: &str = "to see source lines, compile with -g (/Zi for MSVC) and do not strip the program";

struct Mark<'a> {
    kind: AnnotationKind,
    label: &'a Phrase,
    place: &'a Place,
}

fn line(level: Level<'static>, text: &str) -> Element<'static> {
    level.message(printable(text).into_owned()).into()
}

fn related(related: &Related) -> Mark<'_> {
    Mark { kind: AnnotationKind::Context, label: &related.label, place: &related.place }
}

/// Leaves out the template arguments of a framework's kernels, which say less than the operator's name does.
fn short_kernel_name(name: &str) -> String {
    match name.split_once('<') {
        Some((template, _)) if is_operator_kernel(name) && name.ends_with('>') => format!("{template}<...>"),
        _ => name.into(),
    }
}

impl Mark<'_> {
    fn short_label(&self) -> String {
        if self.place.operation.operator.is_some() {
            self.label.with_names(short_kernel_name)
        } else {
            self.label.to_string()
        }
    }

    fn full_label(&self) -> String {
        self.place.labelled(&self.short_label())
    }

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
    let mut snippets: Vec<(&SourceFile, Snippet<'a, _>)> = Vec::new();
    for mark in marks {
        let found = mark.file_and_line().and_then(|(file, line)| Some((file, sources.find_line(file, line)?)));
        match found {
            Some((file, (source, span))) => {
                let at = snippets.iter().position(|(known, _)| std::ptr::eq(*known, source)).unwrap_or(snippets.len());
                if at == snippets.len() {
                    let snippet = Snippet::source(&source.text).line_start(source.first_line as usize);
                    snippets.push((source, snippet.path(printable(&short_path(file)).into_owned())));
                }
                let label = Some(printable(&mark.full_label()).into_owned()).filter(|label| !label.is_empty());
                snippets[at].1 = snippets[at].1.clone().annotation(mark.kind.span(span).label(label));
            }
            None if mark.kind == AnnotationKind::Primary => {
                elements.push(Origin::path(printable(&mark.location()).into_owned()).into());
                let label = mark.full_label();
                unquoted.extend((!label.is_empty()).then(|| line(Level::NOTE, &label)));
            }
            None => {
                unquoted.push(line(
                    Level::NOTE,
                    &format!("{}: {} in {}", mark.full_label(), mark.place.call, mark.location()),
                ));
            }
        }
    }
    elements.extend(snippets.into_iter().map(|(_, snippet)| snippet.into()));
    elements.extend(unquoted);
    elements
}

fn callers(title: &str, place: &Place, most: usize) -> Option<Element<'static>> {
    let frames: Vec<String> =
        place.stack.callers().take(most).map(|frame| printable(&frame.to_string()).into()).collect();
    (!frames.is_empty()).then(|| Level::NOTE.with_name(printable(title).into_owned()).message(frames.join("\n")).into())
}

/// Where one line of the user's led to several of the calls, the lines in a package that made them.
fn package_lines(marks: &[Mark<'_>]) -> Vec<Element<'static>> {
    let lines = marks.iter().filter_map(|mark| {
        let frame = mark.place.stack.innermost_python().filter(|frame| !frame.is_users_python())?;
        let is_told_apart = |other: &Mark<'_>| {
            other.is_on_line_of(mark) && other.place.stack.innermost_python().is_some_and(|other| other != frame)
        };
        let text = format!("{}, inside {frame}", mark.short_label());
        marks.iter().any(is_told_apart).then(|| line(Level::NOTE, &text))
    });
    lines.take(PACKAGE_LINES_SHOWN).collect()
}

fn diagnostic(title: Group<'_>, marks: &[Mark<'_>], footer: Vec<Element<'static>>, sources: &mut Sources) -> String {
    for frame in marks.iter().filter_map(|mark| mark.place.stack.lead()) {
        if let Frame { file: Some(file), line: Some(line), source, .. } = frame {
            sources.load_line(file, *line, source.as_deref());
        }
    }
    // When calls go through one wrapper, its line alone does not tell them apart.
    let shares_line = |mark: &&Mark<'_>| marks.iter().filter(|other| other.is_on_line_of(mark)).count() > 1;
    let most = if marks.len() > FEW_CALLS { CALLERS_SHOWN_OF_MANY } else { CALLERS_SHOWN };
    let has_other_callers = |mark: &&Mark<'_>| !mark.place.stack.callers().eq(marks[0].place.stack.callers());
    let others = marks[1..].iter().filter(shares_line).filter(has_other_callers);
    let others = others.filter_map(|mark| callers(&format!("{}, from", mark.short_label()), mark.place, most));
    let group = title
        .elements(quote(marks, sources))
        .elements(callers("called from", marks[0].place, CALLERS_SHOWN))
        .elements(others);
    Renderer::styled().render(&[group.elements(package_lines(marks)).elements(footer)]) + "\n"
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
    /// All but [`Self::last_line`], with colour codes, for a stream that strips them where they are unwanted.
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
