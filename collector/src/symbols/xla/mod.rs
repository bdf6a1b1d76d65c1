//! Works out a thunk's operation, lines and types from the texts in which XLA describes it.

mod fusion;
mod locations;
#[cfg(test)]
mod tests;

use crate::event::{CompiledOperation, Symbol};
use crate::frameworks::is_users_python;
use cutrace_wire::hlo::{self, Instruction, ThunkText};
use fusion::Risk;
use locations::Leaf;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const MAX_LINES: usize = 64;

pub type Texts<'a> = [&'a str; ThunkText::COUNT];

/// The value of `key` in a title such as `Thunk:#name=jit(loss)/div,hlo_op=fusion#`, where the key after it is `next`.
fn title_field<'a>(title: &'a str, key: &str, next: &str) -> Option<&'a str> {
    let (_, rest) = title.split_once(key)?;
    Some(rest.split_once(next).map_or(rest.trim_end_matches('#'), |(value, _)| value))
}

/// `loss` for `jit(loss)/div`. TensorFlow's names have no such part.
fn function_in(name: &str) -> Option<&str> {
    name.split('/').next()?.split_once('(')?.1.strip_suffix(')')
}

/// `div` for `jit(loss)/div`, and `norm` for `jit(loss)/jvp(jit(norm))`.
fn last_part(name: &str) -> Option<&str> {
    // Older releases end a name with the operation's parameters.
    let last = name.split('[').next()?.rsplit('/').next()?;
    last.trim_end_matches(')').rsplit('(').next().filter(|last| !last.is_empty())
}

fn users_line(frames: &[Symbol]) -> Option<&Symbol> {
    frames.iter().rfind(|frame| frame.file.as_deref().is_some_and(is_users_python))
}

/// The leaf of each stack that the instructions name by its id.
///
/// The tree has no ids. But an id and its stack have the same set of operations, and of stacks with equal sets, the earlier
/// line was nearly always traced first.
fn stacks_by_id<'a>(instructions: &[Instruction<'_>], leaves: &'a [Leaf]) -> BTreeMap<u32, Vec<&'a Leaf>> {
    let mut names_of_ids = BTreeMap::<u32, BTreeSet<&str>>::new();
    for instruction in instructions {
        if let Some((id, name)) = frame_id(instruction).zip(instruction.attribute("op_name")) {
            names_of_ids.entry(id).or_default().insert(name);
        }
    }
    let mut stacks = Vec::from_iter(leaves.chunk_by(|a, b| (&a.frames, &a.columns) == (&b.frames, &b.columns)));
    let take = |(id, names): (u32, BTreeSet<&str>)| {
        let has_same_names = |stack: &&[Leaf]| {
            stack.len() == names.len() && stack.iter().all(|leaf| names.iter().any(|name| *name == leaf.name))
        };
        let at = stacks.iter().position(has_same_names)?;
        Some((id, stacks.remove(at).iter().collect()))
    };
    names_of_ids.into_iter().filter_map(take).collect()
}

fn frame_id(instruction: &Instruction<'_>) -> Option<u32> {
    instruction.attribute("stack_frame_id")?.parse().ok()
}

/// The leaves of `instructions`, with the riskiest first. Of equals, the last is nearest to the result.
fn rank<'a>(instructions: &[Instruction<'_>], risks: &[Risk], leaves: &'a [Leaf]) -> Vec<&'a Leaf> {
    let stacks = stacks_by_id(instructions, leaves);
    let place = |instruction: &Instruction<'_>| {
        let name = instruction.attribute("op_name")?;
        let stack = frame_id(instruction).and_then(|id| stacks.get(&id));
        stack.into_iter().flatten().copied().chain(leaves).find(|leaf| leaf.name == name)
    };
    let mut ranked = Vec::from_iter(instructions.iter().zip(risks).rev());
    ranked.sort_by_key(|(_, risk)| Reverse(**risk));
    // The HLO of a large fusion is cut off, so its tree may have more.
    ranked.into_iter().filter_map(|(instruction, _)| place(instruction)).chain(leaves).collect()
}

/// Returns the operation, and the frames of its leading line inside the compiled function, innermost first. `callers` are the
/// Python frames that are running it. What is not understood of the texts is left out.
pub fn describe(texts: Texts<'_>, callers: &[&Symbol]) -> (CompiledOperation, Vec<Symbol>) {
    let [module_title, common, title, tree, own, called] = texts;
    let prefixes = [title_field(module_title, "#prefix=", ",hlo_module="), title_field(title, "#name=", ",hlo_op=")];
    let prefixes = Vec::from_iter(prefixes.into_iter().flatten());
    let whole_name =
        |end: &str| Vec::from_iter(prefixes.iter().copied().chain([end]).filter(|part| !part.is_empty())).join("/");
    let mut leaves = locations::leaves(common, tree);
    leaves.iter_mut().for_each(|leaf| leaf.name = whole_name(&leaf.name));

    let own = Instruction::parse(own);
    let arguments = own.as_ref().and_then(|own| own.arguments(called));
    let results = own.as_ref().and_then(Instruction::results).unwrap_or_default();
    let (opcode, own_name) =
        (own.as_ref().map(|own| own.opcode), own.as_ref().and_then(|own| own.attribute("op_name")));
    // A loop's tree has the operations of its body, all of which were traced under its own line.
    if let Some(name) = own_name.filter(|name| opcode != Some("fusion") && leaves.iter().all(|leaf| leaf.name != *name))
    {
        leaves = Vec::from_iter(locations::around(&leaves, name));
    }
    let instructions = if opcode == Some("fusion") { hlo::computation(called).collect() } else { Vec::from_iter(own) };
    let effects = fusion::effects(&instructions);
    let (ranked, title_name) = (rank(&instructions, &effects.risks, &leaves), whole_name(""));

    let lead = ranked.first().map(|leaf| &*leaf.name).or(own_name).unwrap_or(&title_name);
    let module = title_field(module_title, "hlo_module=", ",").unwrap_or_default();
    let function = function_in(lead).unwrap_or(module.strip_prefix("jit_").unwrap_or(module));
    let operator = match last_part(lead) {
        _ if title.is_empty() => None,
        Some(operation) if lead.contains('/') && function_in(lead).is_some() => Some(format!("jax::{operation}")),
        Some(operation) if lead.contains('/') => Some(format!("xla::{operation}")),
        _ => instructions
            .iter()
            .zip(&effects.risks)
            .max_by_key(|(_, risk)| **risk)
            .map(|(it, _)| format!("xla::{}", it.opcode)),
    };
    let with_frames = ranked.iter().map(|leaf| (&*leaf.name, locations::inside(&leaf.frames, function, callers)));
    let frames = with_frames.clone().take(1).flat_map(|(_, frames)| frames.iter().rev().cloned()).collect();
    let mut lines = Vec::new();
    for (name, frames) in with_frames {
        let line =
            users_line(frames).map(|line| Symbol { function: last_part(name).map(String::from), ..line.clone() });
        lines.extend(line.filter(|line| lines.len() < MAX_LINES && !lines.contains(line)));
    }
    let operation = CompiledOperation {
        operator,
        function: function.into(),
        is_gradient: lead.contains("transpose("),
        lines,
        operands: arguments.map(|arguments| arguments.operands.iter().map(|array| array.as_ref()?.tensor).collect()),
        results: results.iter().map(|array| array.tensor).collect(),
        writes_nan: effects.writes_nan,
        writes_infinity: effects.writes_infinity,
        decides: effects.decides,
    };
    (operation, frames)
}
