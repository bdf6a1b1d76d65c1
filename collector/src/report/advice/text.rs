//! The advice on a terminal, with one message for each rule.

use super::document::{Advice, DeviceUse, Row};
use super::rules::Waste;
use crate::event::Time;
use crate::report::formats::diagnostic::{Mark, diagnostic, line};
use crate::report::stacks::Sources;
use crate::text::{Phrase, counted, duration, number, percent};
use annotate_snippets::{AnnotationKind, Group, Level};
use std::cmp::Reverse;

fn label(row: &Row) -> Phrase {
    let with_others = if row.lines > 1 { format!(", over {} lines", row.lines) } else { String::new() };
    format!("{}: {} times, {}{with_others}", row.waste.rule().deed, number(row.count), duration(row.lost)).into()
}

/// Adds up only the rows of the process that has the first row, since other processes lose their time side by side with it.
fn lost(rows: &[&Row]) -> Time {
    let own = rows.iter().filter(|row| row.processes.contains(&rows[0].processes[0]));
    own.map(|row| row.lost).fold(0, Time::saturating_add).min(rows[0].steady)
}

fn message(rows: &[&Row], top: usize, sources: &mut Sources) -> String {
    let (first, shown) = (rows[0], &rows[..top.min(rows.len())]);
    let (rule, lost) = (first.waste.rule(), lost(rows));
    let title = format!(
        "{} of a steady {} ({}) are lost {}",
        duration(lost),
        duration(first.steady),
        percent(lost, first.steady),
        rule.because
    );
    let (labels, before) = (Vec::from_iter(shown.iter().map(|row| label(row))), "the last call before the gap".into());
    let own = shown.iter().zip(&labels).enumerate().map(|(at, (row, label))| Mark {
        kind: if at == 0 { AnnotationKind::Primary } else { AnnotationKind::Context },
        label,
        place: &row.place,
    });
    let earlier = shown.iter().filter_map(|row| row.after.as_ref());
    let marks =
        Vec::from_iter(own.chain(earlier.map(|place| Mark { kind: AnnotationKind::Context, label: &before, place })));
    let more =
        (rows.len() > top).then(|| format!("and {}; see --top", counted((rows.len() - top) as u64, "more line")));
    let processes = (first.processes.len() > 1)
        .then(|| format!("in {} processes; the figures are those of {}", first.processes.len(), first.processes[0]));
    let notes = more.into_iter().chain(processes).map(|note| line(Level::NOTE, &note));
    let title = Group::with_title(Level::HELP.with_name("advice").primary_title(title).id(rule.id));
    diagnostic(title, &marks, notes.chain([line(Level::HELP, first.help)]).collect(), sources) + "\n"
}

impl Advice {
    /// Shows at most `top` lines for each rule, and as many GPUs.
    pub fn render(&self, top: usize) -> String {
        let of_rule = |waste| Vec::from_iter(self.rows.iter().filter(|row| row.waste == waste));
        let mut rules = Vec::from_iter(Waste::ALL.into_iter().map(of_rule).filter(|rows| !rows.is_empty()));
        rules.sort_by_key(|rows| Reverse(lost(rows)));
        let mut sources = Sources::default();
        let messages: String = rules.iter().map(|rows| message(rows, top, &mut sources)).collect();
        let overlap =
            (rules.len() > 1).then(|| "Each loss is what that one fix would gain, so they do not add up.".into());
        let devices = self.devices.iter().take(top).map(|DeviceUse { process, device, busy_ns, steady_ns }| {
            format!(
                "GPU {device} was busy for {} of a steady {} in {process}.",
                percent(*busy_ns, *steady_ns),
                duration(*steady_ns)
            )
        });
        let lines =
            overlap.into_iter().chain(self.notes.iter().cloned()).chain(devices).map(|line: String| line + "\n");
        format!("{}\n\n", (messages + &lines.collect::<String>()).trim_end())
    }
}
