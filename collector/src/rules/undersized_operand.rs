use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Findings, Rule, Severity};
use super::support::observed::{self, finding};
use crate::model::{Fact, Shortfall};
use crate::text::{bytes, number};

pub static RULE: Rule = Rule {
    id: "undersized-operand",
    severity: Severity::Error,
    summary: "A cuBLAS, cuSPARSE or NCCL operation needs more bytes than an operand's allocation has",
    explanation: "\
The sizes, leading dimensions, increments, strides, transposition and types that the operation was given reach past the \
end of an operand's allocation. The libraries cannot know that, so they read or write whatever lies there. Swapped rows and \
columns are the usual cause: cuBLAS stores matrices by columns.

It covers cuBLAS levels 1 to 3 with the Ex, batched and strided-batched forms, cublasLtMatmul, cusparseSpMV, cusparseSpMM, \
the legacy csrmv, and the buffers of NCCL's collectives, sends and receives. An operand in a pool is measured against its own block.

An operand that the routine ignores is not checked: all of them if the result is empty, and geam's A or B and cublasLtMatmul's C \
if their scalar is 0. The finding is a note for those three operands if the scalar's value is unknown, as it is \
when the scalar is on the device. It is also a note for the inputs of other cuBLAS routines if alpha is 0.",
    help: "compare the dimensions in the call and its descriptors with those that the buffer was allocated for",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn statement(short: &Shortfall) -> String {
    let verb = if short.operand.ends_with('s') { "need" } else { "needs" };
    let offset = if short.offset > 0 { format!(" from offset {}", number(short.offset)) } else { String::new() };
    let holder = short.object.block.map_or("allocation", |block| block.pool.block_noun());
    format!(
        "{} {verb} {} for {}; the {holder} has {}{offset}",
        short.operand,
        bytes(short.need.bytes),
        short.need,
        number(short.available)
    )
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::Undersized(short) = &observation.fact else { return None };
        Some((&short.operand, move || {
            let finding = finding(
                &RULE,
                observation,
                format!("{}: {}", observation.site.api.name, statement(short)),
                "used here",
            )
            .variant(&short.operand)
            .created(&short.object)
            .related_all("put in the descriptor here", short.described);
            finished.observations.iter().fold(finding, |finding, other| match &other.fact {
                Fact::Undersized(other) if other.operand != short.operand => {
                    finding.note(format!("also, {}", statement(other)))
                }
                _ => finding,
            })
        }))
    })
}
