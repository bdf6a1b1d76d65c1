//! Pairs the lines of two runs, though the source may have been edited or moved between them.

use super::profile::{Operator, Profile, Site};
use crate::report::stacks::Line;
use crate::text::file_name;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The sites of one line in each run. A line may be missing from either.
pub type LinePair<'a> = [Vec<&'a Site>; 2];

/// What can be compared of a line. Each attempt at pairing leaves some of it out.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    place: Option<(&'a str, u64)>,
    function: Option<&'a str>,
    operators: BTreeSet<&'a Operator>,
    kernels: BTreeSet<&'a str>,
}

type Attempt = for<'a> fn(Likeness<'a>) -> Option<Likeness<'a>>;

/// A pair that one of these attempts finds shows that the runs are of one program.
const SURE: [Attempt; 3] = [
    |line| Some(line),
    |line| Some(Likeness { place: None, ..line }),
    |line| Some(Likeness { place: line.place, function: line.function, ..Likeness::default() }),
];
const LIKELY: [Attempt; 2] = [
    |line| (!line.kernels.is_empty()).then(|| Likeness { kernels: line.kernels, ..Likeness::default() }),
    |line| Some(Likeness { function: line.function, operators: line.operators, ..Likeness::default() }),
];

/// The profile's lines with their sites, in the order of the source.
fn lines_of<'a>(profile: &'a Profile<'_>) -> Vec<(Likeness<'a>, Vec<&'a Site>)> {
    let mut lines = BTreeMap::<(&str, &Line), Vec<&Site>>::new();
    for site in &profile.sites {
        lines.entry((file_name(&site.line.file), &site.line)).or_default().push(site);
    }
    let with_likeness = |((file, line), sites): ((&'a str, &Line), Vec<&'a Site>)| {
        let kernels = sites.iter().flat_map(|site| &site.kernels).filter_map(|id| profile.catalog.kernel(*id));
        let likeness = Likeness {
            place: Some((file, line.number)),
            function: sites[0].function.as_deref(),
            operators: sites.iter().map(|site| &site.operator).collect(),
            kernels: kernels.map(|kernel| kernel.name.as_str()).collect(),
        };
        (likeness, sites)
    };
    lines.into_iter().map(with_likeness).collect()
}

/// `None` unless the sure pairs make half of the launches of one run.
pub fn pair<'a>(profiles: [&'a Profile<'_>; 2]) -> Option<Vec<LinePair<'a>>> {
    let ([mut first, mut second], mut pairs) = (profiles.map(lines_of), Vec::<LinePair<'_>>::new());
    let mut pair_by = |attempt: Attempt, pairs: &mut Vec<LinePair<'a>>| {
        let mut waiting = BTreeMap::<Likeness<'_>, VecDeque<usize>>::new();
        for (at, key) in first.iter().enumerate().filter_map(|(at, (line, _))| Some((at, attempt(line.clone())?))) {
            waiting.entry(key).or_default().push_back(at);
        }
        for (line, sites) in &mut second {
            if let Some(at) = attempt(line.clone()).and_then(|key| waiting.get_mut(&key)?.pop_front()) {
                pairs.push([std::mem::take(&mut first[at].1), std::mem::take(sites)]);
            }
        }
        [&mut first, &mut second].into_iter().for_each(|lines| lines.retain(|(_, sites)| !sites.is_empty()));
    };
    SURE.into_iter().for_each(|attempt| pair_by(attempt, &mut pairs));
    let is_mostly_paired = |side: usize| {
        let paired: u64 = pairs.iter().flat_map(|pair| &pair[side]).map(|site| site.launches).sum();
        2 * paired >= profiles[side].sites.iter().map(|site| site.launches).sum()
    };
    if !is_mostly_paired(0) && !is_mostly_paired(1) {
        return None;
    }
    LIKELY.into_iter().for_each(|attempt| pair_by(attempt, &mut pairs));
    pairs.extend(second.into_iter().map(|(_, sites)| [Vec::new(), sites]));
    Some(pairs)
}
