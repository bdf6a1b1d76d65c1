//! The stored structs and enums of a rundown. They change by the rules of `fields.rs`.

use super::fields::{BadAccess, Block, CoreDump, Coverage, DeviceAssertion, Ending, Obstacle, Pool, Race, TensorType};
use super::framing::DecodeError;
use super::macros::{stored_enums, stored_structs};
use super::stored::{Id, LoadContext, OptionalId, References, Stored};
use crate::event::rundown::SavedSite;
use crate::event::{self, finding, rundown};
use crate::text;
use cutrace_wire::api;
use serde::{Deserialize, Serialize};

stored_structs! {
    struct Site for rundown::SavedSite {
        symbol: String,
        stack: OptionalId,
        thread: Id,
        time: u64,
        nvtx_range: Option<String>,
    }
    struct Object for rundown::SavedObject {
        address: u64,
        size: u64,
        context: u64,
        dies_with_context: bool,
        device: Option<u32>,
        flags: u32,
        requested: bool,
        site: Site,
    }
    struct Membership for event::Membership { communicator: u64, rank: u32, size: u32 }
    struct Meeting for event::Meeting { member: Membership, rendezvous: Rendezvous }
    struct NcclOperation for event::NcclOperation {
        kind: Communication,
        count: u64,
        data_type: u32,
        reduction: Option<u32>,
        root: Option<u32>,
    }
    struct Collective for rundown::SavedCollective { operation: NcclOperation, site: Site }
    struct Argument for rundown::Argument { name: String, value: u64 }
    struct Phrase for text::Phrase { parts: Vec<Part> }
    struct Subject for finding::Subject<SavedSite> { kernel: Option<String>, object: Option<Site> }
    struct Related for finding::Related<SavedSite> { kind: RelatedKind, label: Phrase, site: Site }
    struct Clause for finding::Clause<SavedSite> { words: String, line_of: Option<Site> }
    struct Note for finding::Note<SavedSite> { kind: NoteKind, clauses: Vec<Clause> }
    struct Finding<'a> for rundown::SavedFinding {
        id: u64,
        cause: Option<u64>,
        rule: &'a str,
        severity: &'a str,
        site: Site,
        subject: Subject,
        variant: u64,
        message: Phrase,
        label: Phrase,
        related: Vec<Related>,
        notes: Vec<Note>,
        help: &'a str,
        details: Details<'a>,
        count: u64,
        processes: Vec<Id>,
        ranks: Vec<u32>,
    }
    struct GuardCount for rundown::GuardCount { obstacle: Option<Obstacle>, allocations: u64, bytes: u64 }
    struct KernelCount for rundown::KernelCount { coverage: Coverage, launches: u64 }
    struct InterruptedCall for rundown::InterruptedCall { site: Site, ending: Ending }
    struct Notice for rundown::SavedNotice { text: String, makes_incomplete: bool }
    struct Summary for rundown::SavedSummary {
        calls: u64,
        launches: u64,
        dropped: u64,
        findings: u64,
        leftovers: [u64; 3],
        guard: Vec<GuardCount>,
        kernels: Vec<KernelCount>,
        interrupted: Vec<InterruptedCall>,
        notices: Vec<Notice>,
        mismatched: Vec<u64>,
    }
}

stored_enums! {
    enum Kind for api::Kind {
        Context, GreenContext, Stream, Event, Module, Library, Function, Graph, GraphExec, Array, MipmappedArray, Texture,
        Surface, Pool, Physical, ExternalMemory, ExternalSemaphore,
    }
    enum MemoryKind for api::Memory {
        Device, Pinned, Managed, Registered, StreamOrdered, Reserved, Mapped, Ipc, Imported, Graph, Global, Alias,
    }
    enum Communication for api::Communication {
        AllReduce, ReduceScatter, Reduce, Broadcast, AllGather, AllToAll, Gather, Scatter, Send, Receive, Split,
    }
    enum Rendezvous for event::Rendezvous { Creation, Collective(number: u64), Peer(rank: u32) }
    enum Part for text::Part { Words(words: String), Kernel(name: String), Mention(name: String) }
    enum RelatedKind for finding::RelatedKind { Plain, Repeat, Cause, Unlikely, OtherRun(run: u32) }
    enum NoteKind for finding::NoteKind { Plain, Unlikely, UnseenRanks }
    #[serde(bound(deserialize = "'de: 'a"))]
    enum Details<'a> for finding::Details {
        None,
        Fault { assertion: Option<DeviceAssertion<'a>>, failed_threads: u64, dump: Option<Box<CoreDump<'a>>> },
        Hang { meeting: Option<Meeting>, dump: Option<Box<CoreDump<'a>>> },
        Access(access: Box<BadAccess<'a>>),
        Leak,
        Race(race: Box<Race<'a>>),
    }
    enum State for rundown::State {
        Context { context: u64, device: u32, is_primary: bool },
        Handle { kind: Kind, object: Object },
        Memory { memory: MemoryKind, object: Object },
        Block { block: Block, site: Site },
        Communicator { handle: u64, member: Membership, collectives: u64, splits: u64, latest: Option<Collective> },
        Call { site: Site, depth: u8, context: u64, inputs: Vec<Argument> },
        Ended(ending: Ending),
        UncomparedCollectives,
        Tensor { pool: Pool, address: u64, tensor: TensorType },
    }
}
