use super::finding::Hop;
use super::observed::{self, finding, subject, with_origin};
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{AccessRole, Fact, Nest, Origin, Path, Scene};
use crate::text::{bytes, number};

pub static RULE: Rule = Rule {
    id: "dangling-nested-pointer",
    severity: Severity::Warning,
    summary: "A kernel can reach freed memory through pointers that were uploaded inside other buffers",
    explanation: "\
A struct or a table was copied to the device with a pointer in it, and the memory behind that pointer has been freed since. \
A container that went out of scope or was resized is the usual cause. The finding shows the chain from the kernel's argument \
to the freed memory.

An uploaded word counts as a pointer if it pointed into a live allocation when it was copied. It is carried by \
device-to-device copies, and forgotten when a copy or a memset overwrites it. What kernels store is not seen, and neither is \
whether this kernel follows the pointer, which is why this is a warning.",
    help: "keep the inner buffer alive for as long as the outer one is used, or upload the new pointer",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    observed::report(&RULE, nest, findings, |observation| {
        let Fact::Dangling { origin, paths } = &observation.fact else { return None };
        let Path { links, target, death } = paths.first()?;
        let uploaded = links.last()?.uploaded;
        Some((death.site.stack, move || {
            let (subject, freer) = (subject(origin, scene), death.site.api.name);
            let statement = format!("{subject} leads to {} that {freer} had already freed", target.describe());
            let finding = with_origin(finding(&RULE, observation, statement, "launched here").created(target), origin);
            let finding =
                finding.related("the pointer to it was uploaded here", uploaded).related("freed here", death.site);
            Finding { chains: paths.iter().map(|path| chain(origin, path)).collect(), ..finding }
        }))
    })
}

fn chain(origin: &Origin, path: &Path) -> Vec<Hop> {
    let start = match origin {
        Origin::Work(work, index) if let AccessRole::Argument(word) = work.accesses[*index].role => {
            format!("argument {}", word.parameter)
        }
        _ => "an operand".into(),
    };
    let hops = path.links.iter().map(|link| Hop {
        before: format!("{}-byte buffer from ", number(link.holder.size)),
        site: Some(link.holder.birth),
        after: if link.offset > 0 { format!(", offset {}", number(link.offset)) } else { String::new() },
    });
    let end = Hop::new(format!("{} freed at ", bytes(path.target.size)), Some(path.death.site));
    [Hop::new(start, None)].into_iter().chain(hops).chain([end]).collect()
}
