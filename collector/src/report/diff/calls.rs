//! A run's calls without their addresses and times.

use crate::analysis::replay;
use crate::event::{KernelId, ThreadId, Time};
use crate::model::signature::Numbers;
use crate::model::{Call, CallSite, CallTree, Change, Class, DeviceReport, Observer, ProcessView};
use crate::report::arguments::scalar;
use crate::rules::strong_hash;
use anyhow::Result;
use cutrace_wire::api::{Api, Effect};
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Default)]
pub struct Thread {
    /// A hash of each call's text.
    pub calls: Vec<u64>,
    pub times: Vec<Time>,
    /// The checksums of what `--verify` read back, by the time of the call.
    pub checksums: BTreeMap<Time, u64>,
    /// The first time of each different poll. When a thread polls depends on timing, so these follow its other calls.
    polls: BTreeMap<u64, Time>,
}

/// Reads a trace for its threads, and for the text of some calls.
#[derive(Default)]
pub struct Calls {
    pub threads: BTreeMap<ThreadId, Thread>,
    pub texts: FxHashMap<(ThreadId, Time), Option<(CallSite, String)>>,
    kernels: FxHashMap<KernelId, (String, Numbers)>,
    /// Whether a pointer is described by its block. Otherwise it is by its segment, as in a run that saw no pool.
    names_blocks: bool,
}

impl Calls {
    pub fn read(path: &Path, names_blocks: bool, wanted: impl IntoIterator<Item = (ThreadId, Time)>) -> Result<Self> {
        let mut calls =
            Self { texts: wanted.into_iter().map(|call| (call, None)).collect(), names_blocks, ..Self::default() };
        replay(path, Some("comparing"), &mut calls, |calls| {
            !calls.texts.is_empty() && calls.texts.values().all(Option::is_some)
        })?;
        for thread in calls.threads.values_mut() {
            thread.calls.extend(thread.polls.keys());
            thread.times.extend(thread.polls.values());
        }
        Ok(calls)
    }

    /// Only the outermost call counts: what a runtime or a library does inside it changes with its version.
    fn text(&mut self, tree: &CallTree, view: ProcessView<'_>) -> String {
        let catalog = view.catalog;
        let call = tree.root();
        let launched = tree.calls.iter().find_map(Call::parameters).filter(|_| call.api.effect == Effect::Launch);
        let kernel = launched.and_then(|(id, bytes)| {
            let definition = catalog.kernel(id)?;
            let (name, numbers) =
                self.kernels.entry(id).or_insert_with(|| (catalog.kernel_name(Some(id)), Numbers::of(definition)));
            Some(
                numbers
                    .values(bytes)
                    .fold(format!("kernel={name}"), |text, (at, value)| format!("{text}, argument {at}={value}")),
            )
        });
        let inputs = call.api.fields[..call.api.inputs].as_ptr_range();
        let arguments = call.fields().filter(|(field, _)| inputs.contains(&std::ptr::from_ref(*field))).filter_map(
            |(field, value)| {
                let found = call.uses.iter().find(|found| found.name == field.name);
                let object = found.and_then(|found| match view.object(found.object?) {
                    object if object.block.is_some() && !self.names_blocks => view.process.objects.allocation(value),
                    object => Some(object).filter(|_| found.release.is_none()),
                });
                let shown = match (object, scalar(call, field, value)) {
                    (Some(object), _) if matches!(object.class, Class::Memory(_)) => crate::rules::place(value, object),
                    (_, shown) if !shown.is_address() => shown.to_string(),
                    _ => return None,
                };
                Some(format!("{}={shown}", field.name))
            },
        );
        let arguments = kernel.into_iter().chain(arguments).collect::<Vec<_>>().join(", ");
        let outcome = if is_answered_poll(tree) { "was polled".into() } else { call.outcome.describe(call.api.layer) };
        format!("{}({arguments}) {outcome}", call.api.name)
    }
}

/// Whether programs call it again and again to watch work or memory, such as `cudaEventQuery`.
fn is_poll(api: &Api) -> bool {
    ["Query", "GetAsyncError", "MemGetInfo"].iter().any(|end| api.name.ends_with(end))
}

/// Whether the answer is "ready" or "not yet" depends on timing, so both are the same.
fn is_answered_poll(tree: &CallTree) -> bool {
    is_poll(tree.site.api) && tree.status().is_some_and(|status| status.is_ok() || status == Status::NOT_READY)
}

/// Whether to leave the call out. How often a call is not ready depends on timing, and a query that succeeds is recorded
/// only with `--all-calls`.
fn is_incidental(tree: &CallTree) -> bool {
    let api = tree.site.api;
    !is_poll(api) && tree.status() == Some(Status::NOT_READY) || api.query && !tree.went_wrong()
}

impl Observer for Calls {
    fn observe(&mut self, _: Time, change: &Change, view: ProcessView<'_>) {
        match change {
            Change::Finished(tree) if !is_incidental(tree) => {
                let (text, thread) = (self.text(tree, view), self.threads.entry(tree.site.thread).or_default());
                let (hash, api) = (strong_hash(&text), tree.site.api);
                let is_repeat = (api.query || is_poll(api)) && thread.calls.last() == Some(&hash);
                if is_answered_poll(tree) {
                    thread.polls.entry(hash).or_insert(tree.site.time);
                } else if !is_repeat {
                    thread.calls.push(hash);
                    thread.times.push(tree.site.time);
                }
                if let Some(wanted) = self.texts.get_mut(&(tree.site.thread, tree.site.time)) {
                    *wanted = Some((tree.site, text));
                }
            }
            Change::Reported(notice) if let DeviceReport::ReadBack { site, checksum, .. } = &**notice => {
                let combined = self.threads.entry(site.thread).or_default().checksums.entry(site.time).or_default();
                *combined = combined.wrapping_add(*checksum);
            }
            _ => {}
        }
    }
}
