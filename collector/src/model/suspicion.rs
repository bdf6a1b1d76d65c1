//! What speaks against one launch after a fault: its pointers, and how it differs from a launch that did no harm.

use super::observations::{History, Stray};
use super::work::signature::Meaning;
use super::work::{Access, AccessRole, Doubts, Work};
use crate::event::{Author, Catalog, Content};

/// `finished` is the last launch of the same kernel from the same stack that has finished.
pub fn suspicion(
    work: &Work,
    finished: Option<&Work>,
    catalog: &Catalog,
    reads_pageable: bool,
) -> (History, Option<Stray>) {
    let author = catalog.kernel_author(work.kernel, work.site.stack);
    let did_no_harm = |access: &&Access| {
        let is_alike = |earlier: &Access| {
            earlier.object.is_none()
                && offset(earlier) == offset(access)
                && (earlier.address == 0) == (access.address == 0)
        };
        finished.is_some_and(|finished| finished.accesses.iter().any(is_alike))
    };
    let leads_nowhere = |access: &&Access| access.object.is_none() && !(reads_pageable && access.is_host);
    let strays = work.accesses.iter().filter(leads_nowhere).filter(|access| !did_no_harm(access));
    let history = match finished {
        None => History::NeverFinished,
        Some(finished) if has_same_numbers(work, finished, catalog) => History::Repeated,
        Some(_) => History::Changed,
    };
    (history, strays.filter_map(|access| stray(access, author)).min())
}

/// What it means that this access leads to no allocation.
fn stray(access: &Access, author: Author) -> Option<Stray> {
    match access.role {
        AccessRole::Operand { .. } => Some(Stray::Wild),
        AccessRole::Argument(word) if access.doubts == Doubts::NONE => match word.meaning {
            Meaning::Tensor { .. } => Some(Stray::Wild),
            // A struct often holds pointers for the host alone to use.
            Meaning::Known(Content::Pointer { .. }) if word.member.is_some() && access.is_host => None,
            Meaning::Known(Content::Pointer { .. }) if access.address != 0 => Some(Stray::Wild),
            // Libraries leave optional arguments out all the time.
            Meaning::Known(Content::Pointer { .. }) if author != Author::Library => Some(Stray::Null),
            _ => None,
        },
        _ => None,
    }
}

fn offset(access: &Access) -> Option<u32> {
    if let AccessRole::Argument(word) = access.role { Some(word.offset) } else { None }
}

/// Pointers differ from launch to launch, and so does the padding in structs. So only the small arguments are compared.
fn has_same_numbers(one: &Work, other: &Work, catalog: &Catalog) -> bool {
    let parameters = one.kernel.and_then(|id| catalog.kernel(id)).map_or(&[][..], |kernel| &kernel.parameters);
    let is_pointer = |at| one.accesses.iter().chain(&other.accesses).any(|access| offset(access) == Some(at));
    let mut numbers = parameters.iter().filter(|it| matches!(it.size, 4 | 8) && !is_pointer(it.offset));
    one.shape == other.shape
        && numbers.all(|number| {
            let bytes = number.offset as usize..number.offset as usize + number.size as usize;
            one.parameters.get(bytes.clone()) == other.parameters.get(bytes)
        })
}
