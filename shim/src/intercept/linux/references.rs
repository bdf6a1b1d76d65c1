//! Corrects what the loader has bound a module's references to, where our exports mislead it or miss a function.
//!
//! This happens at start-up, and for a module from `dlopen` at the next `dlsym` with a handle.

use super::resolve;
use crate::capture::thread_state::send;
use crate::intercept::newer_functions;
use crate::os::dynamic::Reference;
use crate::os::modules::{self, Module};
use cutrace_wire::api::Api;
use cutrace_wire::message::Message;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How many modules the loader had ever loaded at the last review.
static REVIEWED: AtomicU64 = AtomicU64::new(0);

pub fn review_new_modules() {
    if modules::loads() == REVIEWED.load(Relaxed) {
        return;
    }
    let mut unknown = Vec::new();
    modules::with_all(|all| {
        let loads = modules::loads();
        let new = loads.saturating_sub(REVIEWED.swap(loads, Relaxed)) as usize;
        for module in all.iter().rev().take(new).filter(|module| !module.is_ours()) {
            for reference in module.references(&["cu", "__cuda", "nccl"]) {
                let exports = || all.iter().find_map(|module| module.export(reference.name));
                if Api::find(reference.name.as_bytes()).is_some() {
                    undo_binding_to_export(module, &reference, all);
                } else if newer_functions::is_unknown_driver_name(reference.name) {
                    unknown.extend(exports().map(|target| (reference.name.to_owned(), reference.slot, target)));
                }
            }
        }
        Some(())
    });
    // The driver is not called under the loader's lock.
    for (name, slot, target) in unknown.into_iter().filter(|(.., target)| resolve::is_in_newer_driver(*target)) {
        let thunk = newer_functions::watch(&name, target);
        // SAFETY: the thunk passes each call on to the function that the slot stands for.
        if modules::with_module_at(slot, |module| unsafe { module.replace_slot(slot, thunk) }) == Some(false) {
            send(Message::NewerFunctionCalled(name));
        }
    }
}

/// Our export must neither hide a variable of its name, nor tell a weak reference that CUDA is there.
fn undo_binding_to_export(module: &Module<'_>, reference: &Reference<'_>, all: &[Module<'_>]) {
    let (name, others) = (reference.name, || all.iter().filter(|module| !module.is_ours()));
    let meant = if reference.is_variable {
        others().find_map(|module| module.exported_variable(name))
    } else {
        (reference.is_weak && others().all(|module| module.export(name).is_none())).then_some(0)
    };
    // SAFETY: the slot is a word of the module's data, and gets what the loader would have put there without us.
    unsafe {
        let is_ours = || all.iter().any(|it| it.is_ours() && it.holds((reference.slot as *const usize).read()));
        if let Some(address) = meant.filter(|_| !reference.is_call && is_ours()) {
            module.replace_slot(reference.slot, address);
        }
    }
}
