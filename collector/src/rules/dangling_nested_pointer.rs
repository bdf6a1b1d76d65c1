use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Findings, Rule, Severity};
use super::support::observed::{self, finding, subject, with_origin};
use crate::event::finding::{Note, NoteKind};
use crate::model::{AccessRole, CallSite, Fact, Origin, Path};
use crate::text::{bytes, number};

pub static RULE: Rule = Rule {
    id: "dangling-nested-pointer",
    severity: Severity::Warning,
    summary: "A kernel can reach freed memory through pointers that were uploaded inside other buffers",
    explanation: "\
A struct or a table was copied to the device with a pointer in it, and the memory behind that pointer has been freed since. \
A container that went out of scope or was resized is the usual cause. The finding shows the chain from the kernel's argument \
to the freed memory.

An uploaded word counts as a pointer if it pointed into a live allocation when it was copied. cutrace follows it through \
device-to-device copies, and forgets it when a copy or a memset overwrites it. cutrace cannot see what kernels store, or \
whether this kernel follows the pointer, so this is a warning and not an error.",
    help: "keep the inner buffer alive for as long as the outer one is used, or upload the new pointer",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::Dangling { origin, paths } = &observation.fact else { return None };
        let Path { links, target, release, .. } = paths.first()?;
        let uploaded = links.last()?.uploaded;
        Some((release.site.stack, move || {
            let (subject, freer) = (subject(origin, finished.view), release.site.api.name);
            let statement = subject + format!(" leads to {} that {freer} had already freed", target.describe());
            let finding = with_origin(finding(&RULE, observation, statement, "launched here").created(target), origin);
            let mut finding = finding
                .related("the pointer to it was uploaded here", uploaded)
                .related("freed here", release.site)
                .after_release_of(target);
            finding.notes.extend(paths.iter().map(|path| chain(origin, path)));
            finding
        }))
    })
}

fn chain(origin: &Origin, path: &Path) -> Note<CallSite> {
    let start = match origin {
        Origin::Work { role: AccessRole::Argument(word), .. } => {
            format!("argument {}", word.parameter)
        }
        _ => "an operand".into(),
    };
    let chain = path.links.iter().fold(Note::new(NoteKind::Plain, start), |chain, link| {
        let chain =
            chain.then(format!(" -> {}-byte buffer from ", number(link.holder.size)), Some(link.holder.created_by));
        if link.offset > 0 { chain.then(format!(", offset {}", number(link.offset)), None) } else { chain }
    });
    chain.then(format!(" -> {} freed at ", bytes(path.target.size)), Some(path.release.site))
}
