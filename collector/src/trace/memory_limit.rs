//! Keeps a small file from taking a great deal of memory.
//!
//! zstd shrinks repeated bytes to almost nothing, and a chunk can name one record many times over, so the size of a
//! file is no limit by itself.

use crate::event::rundown::{SavedFinding, State};
use crate::event::{Detail, Event, Symbol};
use crate::text::{Part, Phrase};
use cutrace_wire::message::{Action, Message};

/// Well above what the fullest chunk of a real run decodes to.
pub const MAX_DECODED_CHUNK_BYTES: usize = 256 << 20;

/// The most memory that the definitions, names and findings in so many bytes of a file may take.
pub fn kept_bytes_allowed(file_bytes: u64) -> u64 {
    (256 << 20) + 256 * file_bytes
}

/// About how much of `event` stays in memory for the rest of the run, in the catalog or in the analysis.
#[inline]
pub fn kept_bytes(event: &Event) -> u64 {
    const ENTRY_BYTES: usize = 64;
    let is_kept = match event {
        Event::Process(_) | Event::Thread(_) | Event::Module(_) | Event::Stack(_) | Event::Symbols(..) => true,
        Event::Kernel(_) | Event::KernelTypes(..) | Event::Operation(..) | Event::Finding(_) => true,
        Event::SourceLine(..) | Event::Variable(..) => true,
        Event::Message(_, Message::NewerFunctionObtained(_) | Message::NewerFunctionCalled(_)) => true,
        Event::Message(_, Message::Annotation(annotation)) => {
            matches!(annotation.action, Action::NameThread(_) | Action::NameStream(_))
        }
        Event::Message(_, message) => {
            matches!(
                message,
                Message::Device(_) | Message::Runtime(_) | Message::KernelName(..) | Message::TestPhase(_)
            )
        }
        _ => false,
    };
    if is_kept { (ENTRY_BYTES + heap_bytes(event)) as u64 } else { 0 }
}

/// About how much memory `event` points to. It leaves out text that `kept_bytes` does not count, since that is no
/// larger decoded than in its chunk.
pub fn heap_bytes(event: &Event) -> usize {
    match event {
        Event::Process(process) => process.executable.len(),
        Event::Thread(thread) => thread.name.len(),
        Event::Module(module) => module.path.len(),
        Event::Stack(addresses) => size_of_val(&addresses[..]),
        Event::Kernel(kernel) => kernel.name.len() + size_of_val(&kernel.parameters[..]),
        Event::KernelTypes(_, types) => {
            size_of_val(&types[..]) + types.iter().flatten().map(|slots| size_of_val(&slots[..])).sum::<usize>()
        }
        Event::Symbols(_, symbols) => symbols.iter().map(symbol_bytes).sum(),
        Event::Operation(_, it) => {
            let types = size_of_val(&it.results[..]) + it.operands.as_deref().map_or(0, size_of_val);
            let names = it.function.len() + it.operator.as_ref().map_or(0, String::len);
            size_of_val(&**it) + types + names + it.lines.iter().map(symbol_bytes).sum::<usize>()
        }
        Event::SourceLine(_, text) => text.len(),
        Event::Variable(_, variable) => variable.name.len(),
        Event::Message(_, Message::NewerFunctionObtained(name) | Message::NewerFunctionCalled(name)) => name.len(),
        Event::CoreDump(_, dump) => dump.source.iter().map(symbol_bytes).sum(),
        Event::ArrayScan { scan, .. } => size_of_val(&scan.arrays[..]),
        Event::Exit(exit) => exit.details.iter().map(detail_bytes).sum(),
        Event::Message(_, Message::Device(device)) => device.name.len() + device.driver.len(),
        Event::Message(_, Message::KernelName(_, name)) => name.len(),
        Event::Message(_, Message::Annotation(annotation)) => annotation.text.len(),
        Event::Message(_, Message::TestPhase(phase)) => {
            let texts = [&phase.test, &phase.fixture].into_iter().chain(&phase.allowed);
            texts.map(|text| size_of::<String>() + text.len()).sum()
        }
        Event::Message(_, Message::BadAccess(access)) => size_of_val(&**access) + size_of_val(&access.lines[..]),
        Event::Message(_, Message::Race(race)) => {
            size_of_val(&**race) + size_of_val(&race.first.lines[..]) + size_of_val(&race.second.lines[..])
        }
        Event::State(_, state) => match &**state {
            State::Call { inputs, .. } => size_of::<State>() + size_of_val(&inputs[..]),
            _ => size_of::<State>(),
        },
        Event::Finding(finding) => finding_bytes(finding),
        Event::Summary(it) => {
            size_of_val(&it.interrupted[..]) + size_of_val(&it.notices[..]) + size_of_val(&it.guard[..])
        }
        _ => 0,
    }
}

fn finding_bytes(finding: &SavedFinding) -> usize {
    let SavedFinding { message, label, help, related, notes, .. } = finding;
    let phrases = [message, label].into_iter().chain(related.iter().map(|related| &related.label));
    let clauses = notes.iter().flat_map(|note| &note.clauses);
    size_of_val(finding)
        + help.len()
        + phrases.map(phrase_bytes).sum::<usize>()
        + size_of_val(&related[..])
        + size_of_val(&notes[..])
        + clauses.map(|clause| size_of_val(clause) + clause.words.len()).sum::<usize>()
}

fn phrase_bytes(phrase: &Phrase) -> usize {
    let text_bytes = |(Part::Words(text) | Part::Kernel(text) | Part::Mention(text)): &Part| text.len();
    size_of_val(&phrase.parts[..]) + phrase.parts.iter().map(text_bytes).sum::<usize>()
}

fn symbol_bytes(symbol: &Symbol) -> usize {
    size_of::<Symbol>() + symbol.function.iter().chain(&symbol.file).map(String::len).sum::<usize>()
}

fn detail_bytes(detail: &Detail) -> usize {
    size_of::<Detail>()
        + match detail {
            Detail::List(_, words) => size_of_val(&words[..]),
            Detail::Uploaded(words, _) => size_of_val(&words[..]),
            _ => 0,
        }
}
