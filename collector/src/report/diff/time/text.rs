//! The comparison on a terminal.

use super::{Slower, TimeComparison};
use crate::report::diff::section::{NAMES, sides};
use crate::report::formats::diagnostic::{Mark, diagnostic};
use crate::report::stacks::Sources;
use crate::text::{counted, duration, printable};
use annotate_snippets::{AnnotationKind, Group, Level};

const SHOWN: usize = 10;

impl Slower {
    fn render(&self, sources: &mut Sources) -> String {
        let title = format!("{} more in all", duration((self.extra_seconds * 1e9) as u64));
        let title =
            Group::with_title(Level::WARNING.with_name("slower").primary_title(title).id(<&str>::from(self.kind)));
        let mark = Mark { kind: AnnotationKind::Primary, label: &self.message, place: &self.place };
        diagnostic(title, &[mark], Vec::new(), sources) + "\n"
    }
}

impl TimeComparison {
    pub fn render(&self) -> String {
        let head = sides(self.traces.clone()).into_iter().chain(self.notes.iter().cloned());
        let head: String = head.map(|line| format!("{}\n", printable(&line))).collect();
        let mut sources = Sources::default();
        let rows: String = self.slower.iter().take(SHOWN).map(|row| row.render(&mut sources)).collect();
        let verdict = match self.slower.len() {
            0 if !self.is_judged => "the times were not compared".into(),
            0 if self.differs => format!("no line stands out in {}", NAMES[1]),
            0 if self.complete => format!("nothing became slower in {}", NAMES[1]),
            0 => format!("nothing that was compared became slower in {}", NAMES[1]),
            count => {
                let rest = if count > SHOWN {
                    format!(", of which {SHOWN} are shown; --json has them all")
                } else {
                    String::new()
                };
                format!("{} in {}{rest}", counted(count as u64, "slowdown"), NAMES[1])
            }
        };
        format!("{head}\n{rows}{verdict}\n")
    }
}
