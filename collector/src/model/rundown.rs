//! Writes down what is alive in a process, and brings it back in a model that has not seen the start of the run.
//!
//! That is enough for memory totals, streams and collectives. It is not enough for the rules, since it has nothing about
//! contents, graphs, order or what has been freed. So their findings are saved too, and not found again.

use super::actions::api_named;
use super::calls::{CallTree, Outcome};
use super::change::Change;
use super::communicators::{Children, Communicator};
use super::driver_calls::add_object;
use super::nvtx_ranges::NvtxRanges;
use super::objects::{Class, Object};
use super::observations::{CommunicatorChange, NcclCall};
use super::process::Process;
use super::site::{CallSite, Seq};
use crate::event::rundown::{Argument, SavedCollective, SavedObject, SavedSite, State};
use crate::event::{Meeting, NcclOperation, Rendezvous};
use cutrace_wire::pool::{self, PoolChange};

/// A damaged trace may give any count, and later collectives have to be numbered on from it.
const MAX_COLLECTIVES: u64 = 1 << 63;

pub fn save_site(site: CallSite, ranges: &NvtxRanges) -> SavedSite {
    let CallSite { api, stack, thread, time, range } = site;
    SavedSite { symbol: api.symbol.into(), stack, thread, time, nvtx_range: ranges.path(range).map(String::from) }
}

pub fn restore_site(site: &SavedSite, ranges: &mut NvtxRanges) -> CallSite {
    let range = site.nvtx_range.as_deref().and_then(|path| ranges.id_of(path));
    CallSite { api: api_named(&site.symbol), stack: site.stack, thread: site.thread, time: site.time, range }
}

pub fn calls_in_progress<'a>(tree: &'a CallTree, ranges: &'a NvtxRanges) -> impl Iterator<Item = State> {
    tree.calls.iter().filter(|call| call.outcome == Outcome::Unknown && call.end == call.begin).map(|call| {
        let inputs = call.fields().map(|(field, value)| Argument { name: field.name.into(), value }).collect();
        let site = save_site(CallSite { api: call.api, time: call.begin, ..tree.site }, ranges);
        State::Call { site, depth: call.depth, context: call.context, inputs }
    })
}

/// The state that is saved first, since it is small and the rest depends on it.
pub fn contexts_and_communicators<'a>(process: &'a Process, ranges: &'a NvtxRanges) -> impl Iterator<Item = State> {
    let contexts = process.contexts.devices.iter().map(|(&context, &device)| State::Context {
        context,
        device,
        is_primary: process.contexts.primary.get(&device.into()) == Some(&context),
    });
    contexts.chain(process.device.communicators.all.iter().map(|(&handle, communicator)| {
        let &Communicator { member, collectives, latest, children: Children { splits, .. }, .. } = communicator;
        let collectives = collectives.saturating_sub(splits);
        let latest =
            latest.map(|call| SavedCollective { operation: call.operation, site: save_site(call.site, ranges) });
        State::Communicator { handle, member, collectives, splits, latest }
    }))
}

/// The live objects, oldest first, and then the blocks of pools, which need their segments.
pub fn objects<'a>(process: &'a Process, ranges: &'a NvtxRanges) -> impl Iterator<Item = State> {
    let held = process.objects.held().filter(|object| object.is_alive() && object.class.needs_release());
    let save = |object: &Object| {
        let &Object { address, size, context, dies_with_context, device, flags, requested, .. } = object;
        let site = save_site(object.created_by, ranges);
        if let Some(block) = object.block {
            let (pool, pool_size, stream, may_be_private) =
                (block.pool, block.pool_size, block.stream, block.is_private);
            let block = pool::Block { pool, address, size, pool_size, device, stream, heap: None, may_be_private };
            return State::Block { block, site };
        }
        let saved = SavedObject { address, size, context, dies_with_context, device, flags, requested, site };
        match object.class {
            Class::Handle(kind) => State::Handle { kind, object: saved },
            Class::Memory(memory) => State::Memory { memory, object: saved },
        }
    };
    let save_type = |it: &Object| Some(State::Tensor { pool: it.block?.pool, address: it.address, tensor: it.tensor? });
    held.chain(process.objects.live_blocks())
        .flat_map(move |object| [save(object)].into_iter().chain(save_type(object)))
}

/// Brings back one piece of state. Calls in progress and the process's ending are left to the caller.
pub fn restore(process: &mut Process, state: &State, seq: Seq, ranges: &mut NvtxRanges, changes: &mut Vec<Change>) {
    let mut restore_object = |class, saved: &SavedObject| {
        let mut object = Object::new(class, saved.address, restore_site(&saved.site, ranges), seq);
        (object.size, object.context, object.dies_with_context) = (saved.size, saved.context, saved.dies_with_context);
        (object.device, object.flags, object.requested) = (saved.device, saved.flags, saved.requested);
        let id = process.objects.add(object, None);
        add_object(&mut process.device, &process.objects[id], false, saved.context);
        changes.push(Change::Created(id));
    };
    match *state {
        State::Handle { kind, ref object } => restore_object(Class::Handle(kind), object),
        State::Memory { memory, ref object } => restore_object(Class::Memory(memory), object),
        State::Block { block, ref site } => {
            process.follow_pool(PoolChange::Allocated(block), restore_site(site, ranges), seq, changes);
        }
        State::Tensor { pool, address, tensor } => {
            let is_it = |it: &&Object| it.address == address && it.block.is_some_and(|block| block.pool == pool);
            if let Some(id) = process.objects.live_memory(address).filter(is_it).map(|block| block.id) {
                process.objects.set_tensor(id, tensor);
            }
        }
        State::Context { context, device, is_primary } => {
            process.contexts.devices.insert(context, device);
            process.contexts.primary.extend(is_primary.then_some((device.into(), context)));
        }
        State::Communicator { handle, member, collectives, splits, ref latest } if member.is_possible() => {
            let collectives = collectives.saturating_add(splits).min(MAX_COLLECTIVES);
            let meeting = Meeting { member, rendezvous: Rendezvous::Collective(collectives) };
            let latest = latest.as_ref().filter(|_| collectives > 0);
            let latest =
                latest.map(|it| NcclCall { meeting, operation: it.operation, site: restore_site(&it.site, ranges) });
            // A rundown does not always say whether a split came after the latest collective, which decides that one's number.
            let compared = latest.filter(|it| splits == 0 || it.operation == NcclOperation::SPLIT);
            let restored = CommunicatorChange::Restored(member, collectives - u64::from(compared.is_some()));
            let news = [restored].into_iter().chain(compared.map(CommunicatorChange::Called));
            changes.extend(news.map(Box::new).map(Change::Communicator));
            let children = Children::after_splits(splits);
            let communicator = Communicator { collectives, children, latest, ..Communicator::new(member) };
            process.device.communicators.all.insert(handle, communicator);
        }
        State::UncomparedCollectives => changes.push(Change::Communicator(Box::new(CommunicatorChange::Dropped))),
        State::Communicator { .. } | State::Call { .. } | State::Ended(_) => {}
    }
}
