//! The bytes that an NCCL operation reads and writes on one rank.

use crate::event::{Membership, NcclOperation};
use crate::model::calls::Call;
use crate::model::contents::Contents;
use crate::model::objects::Objects;
use crate::model::observations::{Fact, Need, Observations, Origin, Shape, Shortfall};
use crate::model::site::CallSite;
use crate::model::work::{Access, AccessRole, Doubts};
use cutrace_wire::api::{Communication, Side};
use cutrace_wire::nccl;
use cutrace_wire::region::Region;
use std::ops::Range;

struct Buffer {
    name: &'static str,
    side: Side,
    bytes: Range<u64>,
    need: Need,
}

/// How many times `count` elements the send buffer and the receive buffer have. 0 for one that this rank does not use.
fn parts(operation: &NcclOperation, member: Membership) -> [u64; 2] {
    let (all, if_root) = (u64::from(member.size), u64::from(operation.root == Some(member.rank)));
    match operation.kind {
        Communication::AllReduce => [1, 1],
        Communication::ReduceScatter => [all, 1],
        Communication::Reduce => [1, if_root],
        Communication::Broadcast => [if_root, 1],
        Communication::AllGather => [1, all],
        Communication::AllToAll => [all, all],
        Communication::Gather => [1, all * if_root],
        Communication::Scatter => [all * if_root, 1],
        Communication::Send => [1, 0],
        Communication::Receive => [0, 1],
        Communication::Split => [0, 0],
    }
}

fn buffers(call: &Call, operation: &NcclOperation, member: Membership) -> [Option<Buffer>; 2] {
    let ([sent, received], count) = (parts(operation, member), operation.count);
    [("sendbuff", Side::Src, sent), ("recvbuff", Side::Dst, received)].map(|(name, side, parts)| {
        let name = if call.named(name).is_some() { name } else { "buff" };
        let (address, (_, element_bytes)) = (call.named(name)?, nccl::data_type(operation.data_type)?);
        let elements = count.saturating_mul(parts);
        let need = Need {
            bytes: elements.saturating_mul(element_bytes),
            shape: Shape::Count(elements, "element"),
            batches: 1,
        };
        (elements > 0).then(|| Buffer { name, side, bytes: address..address.saturating_add(need.bytes), need })
    })
}

/// Observes the buffers that are freed or too small, and returns the accesses to the others.
pub fn accesses(
    (call, site): (&Call, CallSite),
    (operation, member): (&NcclOperation, Membership),
    objects: &Objects,
    contents: &mut Contents,
    observations: &mut Observations,
) -> Vec<Access> {
    let buffers = buffers(call, operation, member);
    // In place, what a rank contributes is already where it belongs, and stays as it is unless it is reduced.
    let unchanged = buffers[0].as_ref().filter(|_| operation.reduction.is_none()).map(|sent| sent.bytes.clone());
    let mut accesses = Vec::new();
    for Buffer { name, side, bytes, need } in buffers.into_iter().flatten() {
        let Some(object) = objects.memory(bytes.start) else { continue };
        if let Some(release) = object.release {
            let fact = Fact::Dead { origin: Origin::Operand(name.into(), None), object: *object, release };
            observations.add(site, Doubts::NONE, fact);
            continue;
        }
        let available = objects.end_of(object).saturating_sub(bytes.start);
        if need.bytes > available && object.has_exact_size() {
            let (operand, offset) = (name.into(), bytes.start - object.address);
            let shortfall = Shortfall { operand, need, available, offset, object: *object, described: None };
            observations.add(site, Doubts::NONE, Fact::Undersized(Box::new(shortfall)));
        }
        let is_first = contents.is_fresh(object.id);
        let pieces = match unchanged.as_ref().filter(|_| side == Side::Dst) {
            Some(unchanged) => [bytes.start..bytes.end.min(unchanged.start), bytes.start.max(unchanged.end)..bytes.end],
            None => [bytes, 0..0],
        };
        accesses.extend(pieces.into_iter().filter(|piece| !piece.is_empty()).map(|piece| Access {
            address: piece.start,
            object: Some(object.id),
            role: AccessRole::Transfer(side, Region::linear(piece.start, piece.end - piece.start)),
            doubts: Doubts::NONE,
            is_host: false,
            is_first,
        }));
    }
    accesses
}
