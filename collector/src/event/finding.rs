//! The parts of a finding. `Site` stands for a call: a `CallSite` for the rules, and a `SavedSite` in a trace.

use super::communicator::Meeting;
use super::outcome::CoreDump;
use crate::text::Phrase;
use cutrace_wire::kernel_check::BadAccess;
use cutrace_wire::message::DeviceAssertion;
use cutrace_wire::race::Race;

/// What a finding is about, besides its call.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject<Site> {
    pub kernel: Option<String>,
    /// The call that created the object.
    pub object: Option<Site>,
}

/// A call that led to the mistake.
#[derive(Clone, Debug, PartialEq)]
pub struct Related<Site> {
    pub kind: RelatedKind,
    pub label: Phrase,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RelatedKind {
    Plain,
    /// The call makes the same mistake again.
    Repeat,
    /// An earlier finding is about the call, and may explain this one.
    Cause,
    /// The call is one of the less likely suspects, which the terminal leaves out.
    Unlikely,
    /// The call is in another trace, which has this position among the traces that are reported together.
    OtherRun(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note<Site> {
    pub kind: NoteKind,
    pub clauses: Vec<Clause<Site>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoteKind {
    Plain,
    /// The note is about one of the less likely suspects, which the terminal leaves out.
    Unlikely,
    /// The note names the ranks that no trace shows. It is removed when more traces are compared.
    UnseenRanks,
}

/// Some words, and then the source line of a call. That line is known only when the report is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause<Site> {
    pub words: String,
    pub line_of: Option<Site>,
}

/// What only some rules have to tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Details {
    None,
    Fault {
        /// The first failure of the first assertion to fail.
        assertion: Option<DeviceAssertion>,
        failed_threads: u64,
        dump: Option<Box<CoreDump>>,
    },
    Hang {
        /// Where the hung rank waits for other ranks.
        meeting: Option<Meeting>,
        dump: Option<Box<CoreDump>>,
    },
    /// What `--kernels` saw.
    Access(Box<BadAccess>),
    Leak,
    /// What `--races` saw.
    Race(Box<Race>),
}

impl<Site> Related<Site> {
    pub fn map<Other>(self, convert: impl FnOnce(Site) -> Other) -> Related<Other> {
        Related { kind: self.kind, label: self.label, site: convert(self.site) }
    }
}

impl<Site> Note<Site> {
    pub fn new(kind: NoteKind, words: impl Into<String>) -> Self {
        Self { kind, clauses: Vec::new() }.then(words, None)
    }

    /// Adds `words`, and after them the line of a call.
    pub fn then(mut self, words: impl Into<String>, line_of: Option<Site>) -> Self {
        self.clauses.push(Clause { words: words.into(), line_of });
        self
    }

    pub fn map<Other>(self, mut convert: impl FnMut(Site) -> Other) -> Note<Other> {
        let clause = |it: Clause<Site>| Clause { words: it.words, line_of: it.line_of.map(&mut convert) };
        Note { kind: self.kind, clauses: self.clauses.into_iter().map(clause).collect() }
    }
}

impl Details {
    pub fn dump(&self) -> Option<&CoreDump> {
        if let Self::Fault { dump, .. } | Self::Hang { dump, .. } = self { dump.as_deref() } else { None }
    }

    pub fn meeting(&self) -> Option<Meeting> {
        if let Self::Hang { meeting, .. } = self { *meeting } else { None }
    }
}
