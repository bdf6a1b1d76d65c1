//! Converts version 1's events to those in memory. A call keeps the file's number for it, until it is translated.

use super::stored;
use crate::event::{
    Address, Content, CoreDump, Detail, Ending, Enter, Event, Exit, Gap, Kernel, KernelId, Limits, Module, ModuleId,
    Parameter, Pointee, Process, ProcessId, Session, Signal, Slot, StackId, Symbol, Thread, ThreadId, Variable,
};
use cutrace_wire::api::ApiId;

fn convert_all<S, T: From<S>>(stored: Vec<S>) -> Vec<T> {
    stored.into_iter().map(T::from).collect()
}

impl From<stored::Event> for Event {
    fn from(stored: stored::Event) -> Self {
        match stored {
            stored::Event::Session { cutrace_version, start_unix_ns, options } => {
                Self::Session(Session { cutrace_version, start_unix_ns, options })
            }
            stored::Event::Process { pid, executable, forked_from, inherited_driver } => {
                Self::Process(Process { pid, executable, forked_from: forked_from.map(ProcessId), inherited_driver })
            }
            stored::Event::Thread { process, tid, name } => {
                Self::Thread(Thread { process: ProcessId(process), tid, name })
            }
            stored::Event::Module { path } => Self::Module(Module { path }),
            stored::Event::Stack(addresses) => Self::Stack(convert_all(addresses)),
            stored::Event::Kernel { name, parameters } => {
                Self::Kernel(Kernel { name, parameters: convert_all(parameters) })
            }
            stored::Event::Symbols(address, symbols) => Self::Symbols(address.into(), convert_all(symbols)),
            stored::Event::Enter { thread, call, depth, stack, context, inputs } => Self::Enter(Enter {
                thread: ThreadId(thread),
                api: ApiId(call),
                depth,
                stack: stack.map(StackId),
                context,
                inputs: inputs.into(),
            }),
            stored::Event::Exit { thread, call, depth, status, outputs, details } => Self::Exit(Exit {
                thread: ThreadId(thread),
                api: ApiId(call),
                depth,
                status,
                outputs: outputs.into(),
                details: details.into_iter().map(Detail::from).collect(),
            }),
            stored::Event::ThreadEnd(thread) => Self::ThreadEnd(ThreadId(thread)),
            stored::Event::Loss(process, records) => Self::Loss(ProcessId(process), records),
            stored::Event::Gap(process, gap) => Self::Gap(ProcessId(process), gap.into()),
            stored::Event::ProcessEnd(process, ending) => Self::ProcessEnd(ProcessId(process), ending.into()),
            stored::Event::End => Self::End,
            stored::Event::KernelTypes(kernel, types) => {
                Self::KernelTypes(KernelId(kernel), types.into_iter().map(|slots| slots.map(convert_all)).collect())
            }
            stored::Event::Variable { process, file, address, size, name } => {
                Self::Variable(ProcessId(process), Variable { file, address, size, name })
            }
            stored::Event::FileGone(process, file) => Self::FileGone(ProcessId(process), file),
            stored::Event::Message(thread, message) => Self::Message(ThreadId(thread), message.into()),
            stored::Event::Unreached(process, marks) => Self::Unreached(ProcessId(process), marks),
            stored::Event::CoreDump(process, dump) => Self::CoreDump(ProcessId(process), Box::new((*dump).into())),
            stored::Event::Host(name) => Self::Host(name),
            stored::Event::Interrupt => Self::Interrupt,
        }
    }
}

impl From<stored::Address> for Address {
    fn from(stored::Address { module, offset }: stored::Address) -> Self {
        Self { module: module.map(ModuleId), offset }
    }
}

impl From<stored::Symbol> for Symbol {
    fn from(stored::Symbol { function, file, line }: stored::Symbol) -> Self {
        Self { function, file, line }
    }
}

impl From<stored::Parameter> for Parameter {
    fn from(stored::Parameter { offset, size }: stored::Parameter) -> Self {
        Self { offset, size }
    }
}

impl From<stored::Detail> for Detail {
    fn from(stored: stored::Detail) -> Self {
        match stored {
            stored::Detail::Parameters(kernel, bytes) => Self::Parameters(KernelId(kernel), bytes[..].into()),
            stored::Detail::List(index, words) => Self::List(index, words),
            stored::Detail::Text(index, text) => Self::Text(index, text),
            stored::Detail::Log(text) => Self::Log(text),
            stored::Detail::Context(context) => Self::Context(context),
            stored::Detail::HostWords(bits) => Self::HostWords(bits),
            stored::Detail::Uploaded(words, is_complete) => Self::Uploaded(words, is_complete),
            stored::Detail::Limits { threads, dynamic_shared_bytes, registers } => {
                Self::Limits(Limits { threads, dynamic_shared_bytes, registers })
            }
        }
    }
}

impl From<stored::Slot> for Slot {
    fn from(stored::Slot { offset, content }: stored::Slot) -> Self {
        Self { offset, content: content.into() }
    }
}

impl From<stored::Content> for Content {
    fn from(stored: stored::Content) -> Self {
        match stored {
            stored::Content::Pointer { to, writable } => Self::Pointer { to: to.into(), writable },
            stored::Content::Texture => Self::Texture,
            stored::Content::Unknown => Self::Unknown,
        }
    }
}

impl From<stored::Pointee> for Pointee {
    fn from(stored: stored::Pointee) -> Self {
        match stored {
            stored::Pointee::Plain => Self::Plain,
            stored::Pointee::Untyped => Self::Untyped,
            stored::Pointee::Structured => Self::Structured,
        }
    }
}

impl From<stored::CoreDump> for CoreDump {
    fn from(stored: stored::CoreDump) -> Self {
        let stored::CoreDump { path, problem, exception, kernel, block, threads, source } = stored;
        Self { path, problem, exception, kernel, block, threads, source: convert_all(source) }
    }
}

impl From<stored::Gap> for Gap {
    fn from(stored: stored::Gap) -> Self {
        match stored {
            stored::Gap::ThreadsBeforeStart => Self::ThreadsBeforeStart,
            stored::Gap::PatchFailed => Self::PatchFailed,
            stored::Gap::OutOfThunks => Self::OutOfThunks,
            stored::Gap::Overwritten => Self::Overwritten,
            stored::Gap::Refused => Self::Refused,
            stored::Gap::CudaBeforeStart => Self::CudaBeforeStart,
        }
    }
}

impl From<stored::Ending> for Ending {
    fn from(stored: stored::Ending) -> Self {
        match stored {
            stored::Ending::Exited(code) => Self::Exited(code),
            stored::Ending::Killed(signal) => Self::Killed(Signal(signal)),
            stored::Ending::Replaced => Self::Replaced,
            stored::Ending::Vanished => Self::Vanished,
            stored::Ending::Untraced => Self::Untraced,
        }
    }
}
