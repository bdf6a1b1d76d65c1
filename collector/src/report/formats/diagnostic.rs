//! One compiler-style message, which quotes the lines of some calls.

use crate::frameworks::is_operator_kernel;
use crate::report::finish::Place;
use crate::report::stacks::{Frame, SourceFile, Sources, short_path};
use crate::text::{Phrase, printable};
use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

const CALLERS_SHOWN: usize = 6;
/// A message with more calls than this shows fewer callers of each related call.
const FEW_CALLS: usize = 3;
const CALLERS_SHOWN_OF_MANY: usize = 3;
const PACKAGE_LINES_SHOWN: usize = 4;

/// A call whose line a message quotes, with the label under that line.
pub struct Mark<'a> {
    pub kind: AnnotationKind,
    pub label: &'a Phrase,
    pub place: &'a Place,
}

pub fn line(level: Level<'static>, text: &str) -> Element<'static> {
    level.message(printable(text).into_owned()).into()
}

/// Leaves out the template arguments of a framework's kernels, which say less than the operator's name does.
pub fn short_kernel_name(name: &str) -> String {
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
        self.place.stack.location()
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

pub fn diagnostic(
    title: Group<'_>,
    marks: &[Mark<'_>],
    footer: Vec<Element<'static>>,
    sources: &mut Sources,
) -> String {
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
