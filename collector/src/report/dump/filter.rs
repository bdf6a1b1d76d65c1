//! Picks the lines of a dump.

use crate::event::{Catalog, KernelId};
use crate::model::{Call, CallTree, Object, ProcessView, Step};
use crate::report::arguments::{KernelNames, scalar};
use cutrace_wire::api::{Kind, Role};
use cutrace_wire::kernel_check::BadAccess;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::race::Race;
use regex_lite::Regex;
use rustc_hash::FxHashSet;

/// A line has to pass each condition that is given.
#[derive(Default)]
pub struct Filter {
    pub function: Option<Regex>,
    /// It may match the kernel's name or its operator's.
    pub kernel: Option<Regex>,
    pub stream: Option<u64>,
    pub address: Option<u64>,
}

pub struct Matcher<'a> {
    filter: &'a Filter,
    catalog: &'a Catalog,
    pub kernels: KernelNames,
    /// The starts of the live blocks that hold the address.
    blocks: FxHashSet<u64>,
}

/// The three lowest handles all name default streams.
fn is_same_stream(one: u64, other: u64) -> bool {
    one == other || one.max(other) <= 2
}

fn holds(start: u64, bytes: u64, address: u64) -> bool {
    address.wrapping_sub(start) < bytes
}

impl<'a> Matcher<'a> {
    pub fn new(filter: &'a Filter, catalog: &'a Catalog) -> Self {
        Self { filter, catalog, kernels: KernelNames::default(), blocks: FxHashSet::default() }
    }

    /// Whether no filter is given. Only then does a dump have the lines without a function, kernel, stream or address.
    pub fn wants_all(&self) -> bool {
        matches!(self.filter, Filter { function: None, kernel: None, stream: None, address: None })
    }

    /// A call is shown whole, with the calls inside it.
    pub fn wants_call(&mut self, tree: &CallTree, operator: Option<&str>, view: ProcessView<'_>) -> bool {
        let Filter { function, stream, address, .. } = self.filter;
        let kernels = tree.calls.iter().filter_map(|call| Some(call.parameters()?.0));
        function.as_ref().is_none_or(|pattern| tree.calls.iter().any(|call| pattern.is_match(call.api.name)))
            && stream.is_none_or(|stream| tree.calls.iter().any(|call| is_on_stream(call, stream)))
            && address.is_none_or(|address| tree.calls.iter().any(|call| is_given(call, address, view)))
            && self.wants_kernel(kernels, operator)
    }

    pub fn wants_step(&mut self, step: &Step, operator: Option<&str>) -> bool {
        let Filter { function, stream, address, .. } = self.filter;
        function.as_ref().is_none_or(|pattern| pattern.is_match(step.site.api.name))
            && stream.is_none()
            && address.is_none_or(|address| step.tensors.iter().any(|it| holds(it.address, it.bytes, address)))
            && self.wants_kernel(step.kernel.into_iter(), operator)
    }

    pub fn wants_access(&self, access: &BadAccess) -> bool {
        self.wants_in_kernel(&access.kernel, access.address, access.size.into())
    }

    pub fn wants_race(&self, race: &Race) -> bool {
        self.wants_in_kernel(&race.kernel, race.address, u64::from(!race.is_in_shared))
    }

    fn wants_in_kernel(&self, mangled: &str, start: u64, bytes: u64) -> bool {
        let Filter { function: None, kernel, stream: None, address } = self.filter else { return false };
        kernel.as_ref().is_none_or(|pattern| pattern.is_match(&crate::text::demangle(mangled)))
            && address.is_none_or(|address| holds(start, bytes, address))
    }

    pub fn wants_pool_change(&mut self, change: &PoolChange) -> bool {
        let Filter { function: None, kernel: None, stream, address } = *self.filter else { return false };
        let has_address = address.is_none_or(|wanted| match *change {
            PoolChange::Allocated(block) => {
                holds(block.address, block.pool_size, wanted) && self.note_block(block.address)
            }
            PoolChange::Resized { address, size } => {
                self.blocks.contains(&address) || holds(address, size, wanted) && self.note_block(address)
            }
            PoolChange::Freed { address, .. } => self.blocks.remove(&address),
            PoolChange::Typed { address, .. } => self.blocks.contains(&address),
            PoolChange::HeapRegistered { address, size, .. } => holds(address, size, wanted),
            _ => false,
        });
        let own_stream = if let PoolChange::Allocated(block) = change { block.stream } else { None };
        has_address && stream.is_none_or(|wanted| own_stream.is_some_and(|own| is_same_stream(own, wanted)))
    }

    fn note_block(&mut self, start: u64) -> bool {
        self.blocks.insert(start);
        true
    }

    fn wants_kernel(&mut self, mut kernels: impl Iterator<Item = KernelId>, operator: Option<&str>) -> bool {
        self.filter.kernel.as_ref().is_none_or(|pattern| {
            operator.is_some_and(|operator| pattern.is_match(operator))
                || kernels.any(|id| {
                    pattern.is_match(self.kernels.short(self.catalog, id))
                        || pattern.is_match(self.kernels.whole(self.catalog, id))
                })
        })
    }
}

fn is_on_stream(call: &Call, wanted: u64) -> bool {
    let names_stream =
        |role| matches!(role, Role::Use(Kind::Stream) | Role::New(Kind::Stream) | Role::Destroy(Kind::Stream));
    call.streams.queued_on.is_some_and(|(id, _)| id.has_handle(wanted))
        || call.fields().any(|(field, value)| names_stream(field.role) && is_same_stream(value, wanted))
}

/// Whether the call has the address, or a pointer into the allocation or the block that holds it or last did.
fn is_given(call: &Call, address: u64, view: ProcessView<'_>) -> bool {
    let fields = call.fields().chain(call.elements());
    let fields = fields.filter(|(field, value)| scalar(call, field, *value).is_address()).map(|(_, value)| value);
    let parameters = call.parameters().into_iter().flat_map(|(_, bytes)| bytes.as_chunks().0.iter().copied());
    let has_address = |object: &Object| holds(object.address, object.size, address);
    fields
        .chain(parameters.map(u64::from_le_bytes))
        .any(|word| word == address || view.process.objects.memory(word).is_some_and(has_address))
}
