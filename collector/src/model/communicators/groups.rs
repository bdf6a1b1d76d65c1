//! The operations that NCCL holds back until the end of a group, and the buffers that they must not share.

use crate::event::{Meeting, Rendezvous};
use crate::model::objects::{ObjectId, Objects};
use crate::model::observations::{Conflict, Fact, NcclCall, Observations};
use crate::model::order::Position;
use crate::model::work::{Access, AccessRole, Doubt, Doubts, Work};
use cutrace_wire::region::Region;
use std::rc::Rc;

/// An access is compared with this many reads and writes that overlap it, so that a large group takes no quadratic time.
const MAX_OVERLAPPING: usize = 8;

/// An operation that NCCL is to put on a stream.
pub struct Launch {
    pub call: NcclCall,
    /// The communicator's handle.
    pub handle: u64,
    /// The stream's handle, and its object if the program has made it.
    pub stream: (u64, Option<ObjectId>),
    pub work: Rc<Work>,
}

/// What a thread has asked for since its outermost `ncclGroupStart`, or in the call that it is in.
#[derive(Default)]
pub struct Group {
    pub depth: u32,
    pub launches: Vec<Launch>,
    /// The latest creation or split in the group. The end of the group waits for the other ranks there.
    pub creation: Option<Meeting>,
}

#[derive(Clone, Copy)]
struct Transfer<'a> {
    launch: &'a Launch,
    access: &'a Access,
    region: Region,
}

/// Observes the operations that write what another one uses. `launches` are those of one communicator in one group.
pub fn check_shared_buffers(launches: &[Launch], objects: &Objects, out: &mut Observations) {
    let mut transfers = Vec::from_iter(launches.iter().flat_map(|launch| {
        launch.work.accesses.iter().filter_map(move |access| match access.role {
            AccessRole::Transfer(_, region) => Some(Transfer { launch, access, region }),
            _ => None,
        })
    }));
    transfers.sort_by_key(|transfer| transfer.region.start);
    let (mut reads, mut writes) = (Vec::<Transfer<'_>>::new(), Vec::<Transfer<'_>>::new());
    for transfer in transfers {
        reads.retain(|other| other.region.end > transfer.region.start);
        writes.retain(|other| other.region.end > transfer.region.start);
        let is_write = transfer.access.writes();
        for other in writes.iter().chain(reads.iter().filter(|_| is_write)) {
            observe(transfer, *other, objects, out);
        }
        let alike = if is_write { &mut writes } else { &mut reads };
        alike.insert(alike.partition_point(|other| other.region.end >= transfer.region.end), transfer);
        alike.truncate(MAX_OVERLAPPING);
    }
}

fn observe(one: Transfer<'_>, other: Transfer<'_>, objects: &Objects, out: &mut Observations) {
    let mut both = [one, other];
    both.sort_by_key(|transfer| transfer.launch.call.site.time);
    let Some((doubts, object)) = unordered(one.launch, other.launch).zip(one.access.live_object(objects)) else {
        return;
    };
    out.add_conflict(both[1].launch.call.site, doubts, || {
        let [earlier, later] =
            both.map(|it| it.access.queued(&it.launch.work, it.launch.call.site, Position::default()));
        Fact::RaceInGroup(Box::new(Conflict { object: *object, earlier, later }))
    });
}

/// `None` if NCCL orders the two, and otherwise what leaves that in doubt.
fn unordered(one: &Launch, other: &Launch) -> Option<Doubts> {
    let Meeting { member, rendezvous } = one.call.meeting;
    let has_same_peer = matches!(rendezvous, Rendezvous::Peer(_)) && rendezvous == other.call.meeting.rendezvous;
    let is_same_queue =
        one.call.operation.kind == other.call.operation.kind || rendezvous == Rendezvous::Peer(member.rank);
    // A send and a receive with one peer run side by side, though NCCL's guide can be read to order them. A rank that is
    // alone runs each collective at its call, so there the mistake does no harm.
    let doubts = Doubts::NONE.with_if(has_same_peer || member.size == 1, Doubt::OrderUnknown);
    let is_ordered = std::ptr::eq(one, other) || has_same_peer && is_same_queue;
    (!is_ordered).then_some(doubts)
}
