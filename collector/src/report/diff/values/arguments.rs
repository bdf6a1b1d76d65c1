//! Finds a scalar argument in which two calls differ.

use crate::analysis::replay;
use crate::event::{Catalog, KernelId, Time};
use crate::model::signature::Numbers;
use crate::model::{Call, CallSite, Change, Observer, ProcessView};
use crate::report::arguments::scalar;
use anyhow::Result;
use std::path::Path;

/// The name and the value of each scalar argument.
type Scalars = Vec<(String, String)>;

struct Search {
    site: CallSite,
    kernel: Option<KernelId>,
    found: Option<Scalars>,
}

/// The scalars of the launch of `kernel` in the call at `site`, or those of the call itself.
pub fn scalars(path: &Path, site: CallSite, kernel: Option<KernelId>) -> Result<Scalars> {
    let mut search = Search { site, kernel, found: None };
    replay(path, Some("comparing"), &mut search, |search| search.found.is_some())?;
    Ok(search.found.unwrap_or_default())
}

/// Such as `argument 2 is 7 in A and 8 in B`.
pub fn differences([first, second]: &[Scalars; 2]) -> Vec<String> {
    let differing = first.iter().zip(second).filter(|(one, other)| one.0 == other.0 && one.1 != other.1);
    differing.map(|((name, one), (_, other))| format!("{name} is {one} in A and {other} in B")).collect()
}

fn kernel_arguments(launch: &Call, catalog: &Catalog) -> Option<Scalars> {
    let (id, bytes) = launch.parameters()?;
    let kernel = catalog.kernel(id)?;
    let mut values = Vec::from_iter(Numbers::of(kernel).values(bytes));
    if !kernel.name.starts_with("_Z") {
        // Without a signature, only a parameter that is too small for an address is known to be a number.
        let small = kernel.parameters.iter().enumerate().filter(|(_, parameter)| parameter.size == 4);
        values.extend(small.filter_map(|(at, parameter)| {
            Some((at, format!("{:#x}", u32::from_le_bytes(*bytes.get(parameter.offset as usize..)?.first_chunk()?))))
        }));
    }
    Some(values.into_iter().map(|(at, value)| (format!("argument {at}"), value)).collect())
}

impl Observer for Search {
    fn observe(&mut self, _: Time, change: &Change, view: ProcessView<'_>) {
        let Change::Finished(tree) = change else { return };
        if (tree.site.thread, tree.site.time) != (self.site.thread, self.site.time) {
            return;
        }
        let launch = tree.calls.iter().find(|call| call.parameters().is_some_and(|(id, _)| Some(id) == self.kernel));
        let call = launch.unwrap_or(tree.root());
        let fields = call.fields().map(|(field, value)| (field.name, scalar(call, field, value)));
        let fields =
            fields.filter(|(_, shown)| !shown.is_address()).map(|(name, it)| (format!("`{name}`"), it.to_string()));
        self.found = Some(kernel_arguments(call, view.catalog).into_iter().flatten().chain(fields).collect());
    }
}
