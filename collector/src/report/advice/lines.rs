//! Picks the lines that cost enough for advice.
//!
//! A line's stacks count together, whoever called it. Lines that each cost too little count towards their callers, as the many
//! lines of a model do towards the line that calls it.

use super::rules::Waste;
use super::steady::{Blame, Steady, Tally};
use crate::event::{Catalog, Time};
use crate::report::stacks::{Frame, Line, Stack};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A line has to lose this percentage of the steady time.
pub const LEAST_SHARE: u64 = 5;
/// Lines that have no caller in common have to lose this percentage together.
const LEAST_SHARE_TOGETHER: u64 = 20;
/// A loss has to recur over this percentage of the steady time, since a shorter loop may be a warm-up.
const LEAST_SPAN: u64 = 20;
const LEAST_LOSS: Time = 20_000_000;
const LEAST_ROUNDS: u64 = 5;

pub struct CostlyLine {
    /// The blame of the stack that has lost most.
    pub blame: Blame,
    pub stack: Stack,
    /// All the stacks that count here.
    pub members: Vec<Blame>,
    /// How many lines they lead with.
    pub lines: usize,
    pub calls: u64,
    pub lost: Time,
}

struct Member<'a> {
    blame: Blame,
    tally: &'a Tally,
    stack: &'a Stack,
    /// The user's lines, outermost first.
    frames: Vec<&'a Frame>,
}

/// The steady time without its longest round, in which the program may have been stopped or have done something rare.
pub fn judged_time(steady: &Steady) -> Time {
    steady.time - steady.longest_round
}

fn is_share(part: Time, whole: Time, percent: u64) -> bool {
    u128::from(part) * 100 >= u128::from(whole) * u128::from(percent)
}

fn recurs(tally: &Tally, whole: Time) -> bool {
    tally.rounds >= LEAST_ROUNDS && is_share(tally.span.end - tally.span.start, whole, LEAST_SPAN)
}

/// `group` has its largest member first. With a `depth`, the line is the members' caller at that depth.
fn costly(group: &[Member<'_>], depth: Option<usize>, whole: Time, share: u64) -> Option<CostlyLine> {
    let (largest, others) = group.split_first()?;
    let mut tally = largest.tally.clone();
    others.iter().for_each(|member| tally.merge(member.tally));
    let lost = (tally.lost - tally.most_in_one_round).min(whole);
    (recurs(&tally, whole) && lost >= LEAST_LOSS && is_share(lost, whole, share)).then(|| CostlyLine {
        blame: largest.blame,
        stack: depth.map_or_else(|| largest.stack.clone(), |at| largest.stack.outwards_from(largest.frames[at])),
        members: group.iter().map(|member| member.blame).collect(),
        lines: group.iter().map(|member| member.frames.last().map(|it| it.to_line())).collect::<BTreeSet<_>>().len(),
        calls: tally.calls,
        lost,
    })
}

/// Takes the members that have the same line and are costly together out of `members`. One without a line stays.
fn take_costly(
    members: &mut Vec<Member<'_>>,
    line_of: impl Fn(&Member<'_>) -> Option<Line>,
    judge: impl Fn(&[Member<'_>]) -> Option<CostlyLine>,
) -> Vec<CostlyLine> {
    let (mut groups, mut found) = (BTreeMap::<(Waste, Option<Line>), Vec<_>>::new(), Vec::new());
    members.sort_by_key(|member| (Reverse(member.tally.lost), member.blame.caller.site.time));
    for member in members.drain(..) {
        groups.entry((member.blame.waste, line_of(&member))).or_default().push(member);
    }
    for ((_, line), group) in groups {
        match line.and_then(|_| judge(&group)) {
            Some(line) => found.push(line),
            None => members.extend(group),
        }
    }
    found
}

pub fn costly_lines(steady: &Steady, catalog: &Catalog) -> Vec<CostlyLine> {
    let whole = judged_time(steady);
    let stacks = Vec::from_iter(steady.tallies.values().map(|it| (it, Stack::of(catalog, it.0.caller.users_stack))));
    let mut members = Vec::from_iter(stacks.iter().map(|((blame, tally), stack)| {
        let mut frames = Vec::from_iter(stack.users_lines());
        frames.reverse();
        Member { blame: *blame, tally, stack, frames }
    }));
    let own_line = |member: &Member<'_>| Some(member.frames.last().map(|it| it.to_line()).unwrap_or_default());
    let mut found = take_costly(&mut members, own_line, |group| costly(group, None, whole, LEAST_SHARE));
    members.retain(|member| recurs(member.tally, whole));
    for depth in (0..members.iter().map(|member| member.frames.len()).max().unwrap_or(0)).rev() {
        let caller = |member: &Member<'_>| member.frames.get(depth).map(|it| it.to_line());
        found.extend(take_costly(&mut members, caller, |group| costly(group, Some(depth), whole, LEAST_SHARE)));
    }
    let together = |group: &[Member<'_>]| costly(group, None, whole, LEAST_SHARE_TOGETHER);
    found.extend(take_costly(&mut members, |_| Some(Line::default()), together));
    found
}
