use super::finding::Key;
use super::{Check, Finding, Findings, Rule, Severity};
use crate::model::{Corruption, Nest, Notice, Object, Scene, Site};
use crate::text::{bytes, counted, number};
use cutrace_wire::api::Effect;
use std::collections::VecDeque;
use std::ops::Range;

pub static RULE: Rule = Rule {
    id: "memory-corrupted",
    severity: Severity::Error,
    summary: "With --verify or --guard: memory has changed that nothing should have written",
    explanation: "\
With --verify, an allocation whose address has reached no kernel, upload, variable, texture or other process can hold only what \
copies and memsets put there, and it read back as something else. The finding gives the first bad range, the last time that it \
was right, and the calls since. If no kernel ran in between, the program is not the cause: the driver or the card is. If one \
did, this is a warning, and that kernel has probably written outside its own memory.

It is a note when a kernel may have found the address somewhere that cutrace cannot see, or when transfers have raced.

With --guard, something has written into the padding just before or after an allocation, where it does not fault. That is seen \
when the allocation is freed, its context ends or the program exits.",
    help: "",
    check: |_| Box::new(MemoryCorrupted::default()),
};

const REMEMBERED_CALLS: usize = 1 << 14;
const PLACES_SHOWN: usize = 6;

#[derive(Default)]
struct MemoryCorrupted {
    /// The latest calls that gave the device work.
    recent: VecDeque<Site>,
}

impl Check for MemoryCorrupted {
    fn follow(&mut self, nest: &Nest, _: &mut Findings) {
        let is_work = |effect| matches!(effect, Effect::Launch | Effect::LaunchGraph | Effect::Copy | Effect::Memset);
        if nest.calls.iter().any(|call| is_work(call.api.effect)) {
            if self.recent.len() == REMEMBERED_CALLS {
                self.recent.pop_front();
            }
            self.recent.push_back(nest.site);
        }
    }

    fn notice(&mut self, notice: &Notice, scene: Scene<'_>, findings: &mut Findings) {
        match notice {
            Notice::ReadBack { site, corruption: Some(corruption), .. } => {
                let severity = if corruption.kernel_ran { Severity::Warning } else { Severity::Error };
                let key = Key::new(&RULE, (site.stack, corruption.object.birth.stack))
                    .severity(severity.unless(corruption.is_doubtful));
                // A buffer that has gone bad stays so, whatever runs before it is read again.
                let graver = Some(key.severity(Severity::Error)).filter(|graver| findings.get(*graver).is_some());
                findings.report(graver.unwrap_or(key), || self.describe(*site, corruption, scene));
            }
            Notice::CanaryChanged { site, object, bytes, writers } => {
                findings.report(Key::new(&RULE, object.birth.stack), || describe_canary(*site, object, bytes, writers));
            }
            _ => {}
        }
    }
}

impl MemoryCorrupted {
    fn describe(&self, site: Site, corruption: &Corruption, scene: Scene<'_>) -> Finding {
        let Corruption { object, difference, last_right, copied, kernel_ran, is_doubtful } = corruption;
        let message = format!(
            "{} reads {} whose contents have changed, though no call wrote them",
            site.api.name,
            object.describe()
        );
        let mut finding = Finding::at(&RULE, site, message, "read back here".into())
            .created(object)
            .related("last right here", *last_right);
        finding.related.extend(copied.map(|site| ("copied into this buffer here".into(), site)));

        let since: Vec<_> =
            self.recent.iter().filter(|call| last_right.time < call.time && call.time < site.time).collect();
        let mut places: Vec<(Site, u64)> = Vec::new();
        for call in since.iter().rev() {
            match places.iter().position(|(known, _)| known.stack == call.stack) {
                Some(at) => places[at].1 += 1,
                None if places.len() < PLACES_SHOWN => places.push((**call, 1)),
                None => {}
            }
        }
        finding.related.extend(
            places.iter().rev().map(|(site, count)| (format!("{} since then", counted(*count, "call")), *site)),
        );

        let [first, end] =
            [difference.first.start, difference.first.end].map(|address| address.saturating_sub(object.address));
        let at_least =
            if self.recent.front().is_some_and(|oldest| oldest.time > last_right.time) { "at least " } else { "" };
        let verdict = match (is_doubtful, kernel_ran) {
            (true, _) => "something may have written it unseen, or out of order",
            (_, true) => {
                "a kernel ran in between, and may have written outside its own memory; --guard finds such a write"
            }
            (_, false) => "no kernel ran in between, so the program is not the cause: suspect the driver or the card",
        };
        finding
            .note(format!(
                "the first bad range is {} at offset {}; {} in all",
                bytes(end.saturating_sub(first)),
                number(first),
                counted(difference.bytes, "wrong byte")
            ))
            .note(format!(
                "it was right {:.6} s earlier, with {at_least}{} for the device since",
                site.time.saturating_sub(last_right.time) as f64 / 1e9,
                counted(since.len() as u64, "call")
            ))
            .note(verdict)
            .note(scene.catalog.platform.to_string())
    }
}

fn describe_canary(site: Option<Site>, object: &Object, changed: &Range<i64>, writers: &[Site]) -> Finding {
    let side = if changed.start < 0 { "before the start" } else { "past the end" };
    let message = format!("something has written {side} of {}", object.describe());
    // The call with which a runtime tidies up at exit is no place in the program.
    let finding = match site.filter(|site| site.api.effect != Effect::ReleasePrimary) {
        Some(site) => Finding::at(&RULE, site, message, "found here".into()).created(object),
        None => Finding::at(&RULE, object.birth, message, "allocated here".into()),
    };
    let finding = writers.iter().fold(finding, |finding, site| finding.related("given to a kernel here", *site));
    finding.note(format!("the changed bytes are at offsets {} to {}", changed.start, changed.end.saturating_sub(1)))
}
