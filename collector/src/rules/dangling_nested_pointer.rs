use super::finding::Hop;
use super::observed::{self, finding, subject, with_origin};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{AccessRole, Fact, Nest, Origin, Scene};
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
        let Fact::Dangling { origin, chain, target, death } = &observation.fact else { return None };
        Some((death.site.stack, move || {
            let statement = format!(
                "{} leads to {} that {} had already freed",
                subject(origin, scene),
                target.describe(),
                death.site.api.name
            );
            let finding = with_origin(finding(&RULE, observation, statement, "launched here").created(target), origin);
            let finding = chain
                .last()
                .into_iter()
                .fold(finding, |finding, link| finding.related("the pointer to it was uploaded here", link.uploaded));
            let mut finding = finding.related("freed here", death.site);
            let start = match origin {
                Origin::Work(work, index) if let AccessRole::Argument(word) = work.accesses[*index].role => {
                    format!("argument {}", word.parameter)
                }
                _ => "an operand".into(),
            };
            let hops = chain.iter().map(|link| Hop {
                before: format!("{}-byte buffer from ", number(link.holder.size)),
                site: Some(link.holder.birth),
                after: if link.offset > 0 { format!(", offset {}", number(link.offset)) } else { String::new() },
            });
            let end = Hop {
                before: format!("{} freed at ", bytes(target.size)),
                site: Some(death.site),
                after: String::new(),
            };
            finding.chain = [Hop { before: start, site: None, after: String::new() }]
                .into_iter()
                .chain(hops)
                .chain([end])
                .collect();
            finding
        }))
    })
}
