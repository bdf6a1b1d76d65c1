//! What the ranks of an NCCL communicator have in common, whichever traces they are in.

use crate::text::number;
use cutrace_wire::api::Communication;
use cutrace_wire::nccl;
use std::fmt;

/// A larger communicator is not followed.
const MAX_RANKS: u32 = 1 << 20;

/// One rank's place in a communicator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Membership {
    /// Identifies the communicator in all its ranks: a hash of its unique id, or of its parent and its colour.
    pub communicator: u64,
    pub rank: u32,
    pub size: u32,
}

impl Membership {
    pub fn is_possible(self) -> bool {
        self.rank < self.size && self.size <= MAX_RANKS
    }
}

/// Where a rank has to be met by others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rendezvous {
    Creation,
    /// The collective with this number in its communicator, counted from 1.
    Collective(u64),
    /// A send to this rank, or a receive from it.
    Peer(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meeting {
    pub member: Membership,
    pub rendezvous: Rendezvous,
}

/// The arguments of a collective that all ranks must agree on, or those of a send or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NcclOperation {
    pub kind: Communication,
    pub count: u64,
    pub data_type: u32,
    pub reduction: Option<u32>,
    /// The root of a collective that has one, or the peer of a send or a receive.
    pub root: Option<u32>,
}

impl NcclOperation {
    /// A split has no arguments to compare, since each rank gives its own colour and key.
    pub const SPLIT: Self = Self { kind: Communication::Split, count: 0, data_type: 0, reduction: None, root: None };

    /// The names of the arguments that are not the same in `other`.
    pub fn differences(&self, other: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let is_same_kind = self.kind == other.kind;
        let all = [
            (!is_same_kind, "kind"),
            (is_same_kind && self.count != other.count, "count"),
            (is_same_kind && self.data_type != other.data_type, "type"),
            (is_same_kind && self.reduction != other.reduction, "reduction"),
            (is_same_kind && self.root != other.root, "root"),
        ];
        all.into_iter().filter_map(|(differs, name)| differs.then_some(name))
    }
}

/// Such as `all-reduce (sum) of 4,096 float32`.
impl fmt::Display for NcclOperation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, direction) = match self.kind {
            Communication::AllReduce => ("all-reduce", ""),
            Communication::ReduceScatter => ("reduce-scatter", ""),
            Communication::Reduce => ("reduce", "to root"),
            Communication::Broadcast => ("broadcast", "from root"),
            Communication::AllGather => ("all-gather", ""),
            Communication::AllToAll => ("all-to-all", ""),
            Communication::Gather => ("gather", "to root"),
            Communication::Scatter => ("scatter", "from root"),
            Communication::Send => ("send", "to peer"),
            Communication::Receive => ("receive", "from peer"),
            Communication::Split => return out.write_str("split"),
        };
        out.write_str(name)?;
        if let Some(reduction) = self.reduction {
            write!(out, " ({})", nccl::reduction(reduction).unwrap_or("custom"))?;
        }
        match nccl::data_type(self.data_type) {
            Some((name, _)) => write!(out, " of {} {name}", number(self.count))?,
            None => write!(out, " of {} of type {}", number(self.count), self.data_type)?,
        }
        self.root.map_or(Ok(()), |root| write!(out, " {direction} {root}"))
    }
}
