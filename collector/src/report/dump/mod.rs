//! Every call, block of a memory pool, digest and failed device assertion as a line of text.

mod filter;
mod pools;

pub use filter::Filter;

use super::arguments::arguments;
use super::stacks::{Operators, Stack};
use crate::analysis::replay_with_events;
use crate::event::{Catalog, Event, KernelId, PoolEvent, StackId, ThreadId, Time};
use crate::model::{CallTree, Change, Observer, ProcessView, Step};
use crate::text::printable;
use anyhow::Result;
use cutrace_wire::kernel_check::BadAccess;
use cutrace_wire::message::{DeviceAssertion, Message};
use cutrace_wire::race::{Race, RaceAccess};
use filter::Matcher;
use std::io::{self, Write};
use std::path::Path;

struct Dump<'a> {
    out: &'a mut dyn Write,
    /// From an earlier pass, since symbols come later in a trace than the calls that need them.
    catalog: &'a Catalog,
    matcher: Matcher<'a>,
    operators: Operators,
    with_stacks: bool,
    result: io::Result<()>,
}

pub fn write(trace: &Path, catalog: &Catalog, filter: &Filter, with_stacks: bool, out: &mut dyn Write) -> Result<()> {
    let (matcher, operators) = (Matcher::new(filter, catalog), Operators::default());
    let mut dump = Dump { out, catalog, matcher, operators, with_stacks, result: Ok(()) };
    replay_with_events(trace, None, &mut dump, |dump| dump.result.is_err(), Dump::event)?;
    Ok(dump.result?)
}

fn describe_assertion(DeviceAssertion { file, line, function, block, thread, text }: &DeviceAssertion) -> String {
    format!("device assertion failed: `{text}` at {file}:{line}, in {function}, block {block:?}, thread {thread:?}")
}

fn describe_race(Race { launch, is_in_shared, address, first, second, kernel, .. }: &Race) -> String {
    let [first, second] = [first, second].map(|RaceAccess { kind, block, thread, offset, .. }| {
        let offset = offset.map(|offset| format!(" at +{offset:#x}")).unwrap_or_default();
        format!("{kind:?}{offset}, block {block:?}, thread {thread:?}").to_lowercase()
    });
    let space = if *is_in_shared { "shared" } else { "global" };
    format!("checked launch {launch}: race at {space} {address:#x}, in {kernel}: {first}; {second}")
}

fn describe_access(access: &BadAccess) -> String {
    let BadAccess { launch, problem, kind, address, size, block, thread, kernel, offset, .. } = access;
    let what = format!("{problem:?} {kind:?}").to_lowercase();
    let place = format!("{kernel}+{offset:#x}, block {block:?}, thread {thread:?}");
    format!("checked launch {launch}: {what} of {size} at {address:#x}, in {place}")
}

impl Dump<'_> {
    /// Writes the events that are not calls.
    fn event(&mut self, time: Time, event: &Event) {
        let (thread, text, stack) = match event {
            Event::Pool(PoolEvent { thread, stack, change }) if self.matcher.wants_pool_change(change) => {
                (thread, pools::describe(change), *stack)
            }
            Event::Message(thread, Message::Race(race)) if self.matcher.wants_race(race) => {
                (thread, describe_race(race), None)
            }
            Event::Message(thread, Message::BadAccess(access)) if self.matcher.wants_access(access) => {
                (thread, describe_access(access), None)
            }
            _ if !self.matcher.wants_all() => return,
            Event::Message(thread, Message::CaptureRange(changes)) => {
                (thread, format!("capture range {}", if changes.is_open() { "opens" } else { "closes" }), None)
            }
            Event::Message(thread, Message::DeviceAssertion(assertion)) => {
                (thread, describe_assertion(assertion), None)
            }
            Event::EarlyAccess { thread, stack, .. } => {
                (thread, "the host touched the target of a pending copy".into(), *stack)
            }
            Event::FailedAssertions(process, count) => {
                let pid = self.catalog.process(*process).map_or(0, |process| process.pid);
                self.result =
                    writeln!(self.out, "{:.6} {pid} device assertions failed so far: {count}", time as f64 / 1e9);
                return;
            }
            _ => return,
        };
        self.result = self.line(time, *thread, &text, stack);
    }

    fn line(&mut self, time: Time, thread: ThreadId, text: &str, stack: Option<StackId>) -> io::Result<()> {
        let ((pid, tid), stack) = (self.catalog.pid_and_tid(thread), Stack::of(self.catalog, stack));
        let place = (!self.with_stacks).then(|| stack.source_suffix());
        let line = format!("{:.6} {pid}/{tid} {text}{}", time as f64 / 1e9, place.unwrap_or_default());
        writeln!(self.out, "{}", printable(&line))?;
        self.frames(&stack)
    }

    fn frames(&mut self, stack: &Stack) -> io::Result<()> {
        let mut frames = stack.frames().iter().filter(|_| self.with_stacks);
        frames.try_for_each(|frame| writeln!(self.out, "        from {}", printable(&frame.to_string())))
    }

    /// `kernel=scale, operator=aten::mul`, or as much of that as there is.
    fn names(&mut self, kernel: Option<KernelId>, operator: Option<&str>) -> impl Iterator<Item = String> + use<> {
        let kernel = kernel.map(|id| format!("kernel={}", self.matcher.kernels.whole(self.catalog, id)));
        kernel.into_iter().chain(operator.map(|name| format!("operator={name}")))
    }

    fn digests(&mut self, time: Time, step: &Step) -> io::Result<()> {
        let operator = self.operators.of(self.catalog, step.site.stack);
        if !self.matcher.wants_step(step, operator.as_deref()) {
            return Ok(());
        }
        let tensors = step.tensors.iter().filter_map(|tensor| {
            let digest = tensor.after?;
            let facts = Vec::from_iter(tensor.values(digest).into_iter().chain([format!("hash {:016x}", digest.hash)]));
            Some(format!("{} at {:#x}: {}", tensor.title(), tensor.address, facts.join(", ")))
        });
        let work = step.kernel.is_none().then(|| format!("{:?}", step.work).to_lowercase());
        let work = Vec::from_iter(work.into_iter().chain(self.names(step.kernel, operator.as_deref()))).join(", ");
        let (call, queued) = (step.site.api.name, step.site.time as f64 / 1e9);
        let text = format!("{call}({work}) of {queued:.6} digests: {}", Vec::from_iter(tensors).join("; "));
        self.line(time, step.site.thread, &text, step.site.stack)
    }

    fn tree(&mut self, tree: &CallTree, view: ProcessView<'_>) -> io::Result<()> {
        let operator = self.operators.of(self.catalog, tree.site.stack);
        if !self.matcher.wants_call(tree, operator.as_deref(), view) {
            return Ok(());
        }
        let (pid, tid) = self.catalog.pid_and_tid(tree.site.thread);
        let stack = Stack::of(self.catalog, tree.site.stack);
        for (at, call) in tree.calls.iter().enumerate() {
            let kernel = call.parameters().map(|(id, _)| id);
            let names = self.names(kernel, operator.as_deref().filter(|_| at == 0 || kernel.is_some()));
            let named = arguments(call, self.catalog).map(|(name, value)| format!("{name}={value}"));
            let place = (at == 0 && !self.with_stacks).then(|| stack.source_suffix());
            let line = format!(
                "{:.6} {pid}/{tid} {}{}({}) {}, {:.1} us{}",
                call.begin as f64 / 1e9,
                "  ".repeat(call.depth.into()),
                call.api.name,
                names.chain(named).collect::<Vec<_>>().join(", "),
                call.outcome.describe(call.api.layer),
                call.end.saturating_sub(call.begin) as f64 / 1e3,
                place.unwrap_or_default(),
            );
            writeln!(self.out, "{}", printable(&line))?;
        }
        self.frames(&stack)
    }
}

impl Observer for Dump<'_> {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        self.result = match change {
            _ if self.result.is_err() => return,
            Change::Finished(tree) => self.tree(tree, view),
            Change::Digested { step, .. } => self.digests(time, step),
            _ => return,
        };
    }
}
