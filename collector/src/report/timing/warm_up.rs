//! Tells the calls of a process's loops from those of its start-up.

use crate::event::{Catalog, KernelId, StackId};
use crate::model::{Call, CallTree};
use crate::report::stacks::Stack;
use cutrace_wire::api::{Kind, Role};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// A framework is compiling or tuning.
    Compiling,
    /// The process has not made this call before, or is loading code. It may have been busy with things that it does once.
    First,
    Repeated,
}

/// For each stack and kernel so far, the stage of its later calls.
#[derive(Default)]
pub struct WarmUp(FxHashMap<(Option<StackId>, Option<KernelId>), Stage>);

impl WarmUp {
    pub fn follow(&mut self, tree: &CallTree, catalog: &Catalog) -> Stage {
        let key = (tree.site.stack, tree.calls.iter().find_map(Call::parameters).map(|(kernel, _)| kernel));
        if let Some(stage) = self.0.get(&key) {
            return *stage;
        }
        let loads = |call: &Call| call.api.has(Role::New(Kind::Module)) || call.api.has(Role::New(Kind::Library));
        let (now, later) = if Stack::of(catalog, tree.site.stack).is_in_compiler() {
            (Stage::Compiling, Stage::Compiling)
        } else {
            (Stage::First, if loads(tree.root()) { Stage::First } else { Stage::Repeated })
        };
        self.0.insert(key, later);
        now
    }
}
