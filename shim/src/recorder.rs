//! One thread's recording: which calls are written down, and how they nest.

use crate::binding::Binding;
use crate::capture::Capture;
use crate::channel::Channel;
use crate::hook::Call;
use crate::kernels::Kernels;
use crate::os::session::Session;
use crate::peek::Peek;
use crate::stack::Stacks;
use cutrace_wire::api::ApiId;
use cutrace_wire::record::{Builder, MAX_DEPTH, Part, Tag};
use cutrace_wire::status::Status;

pub struct Recorder {
    pub session: &'static Session,
    channel: Channel,
    builder: Builder,
    peek: Peek,
    stacks: Stacks,
    kernels: Kernels,
    nest: Nest,
    /// An outermost query whose entry is held back until it fails or calls something that is recorded.
    held: Option<Call>,
}

/// The recorded calls in progress.
#[derive(Clone, Copy, Default)]
struct Nest {
    depth: u8,
    innermost: Option<ApiId>,
    outermost_stack_pointer: usize,
}

/// What an exit needs from its entry.
pub struct Ticket {
    outside: Nest,
    session: *const Session,
}

impl Recorder {
    pub fn new(session: &'static Session) -> Self {
        Self {
            session,
            channel: Channel::open(session),
            builder: Builder::default(),
            peek: Peek::new(),
            stacks: Stacks::default(),
            kernels: Kernels::default(),
            nest: Nest::default(),
            held: None,
        }
    }

    /// Returns `None` if the call's exit is of no interest.
    #[inline]
    pub fn enter(&mut self, call: Call) -> Option<Ticket> {
        let api = call.binding.api;
        let stack_pointer = call.frame.caller().stack_pointer;
        if stack_pointer >= self.nest.outermost_stack_pointer {
            // Either nothing is in progress, or the program has left it by longjmp or an exception.
            (self.nest, self.held) = (Nest::default(), None);
        }
        let outside = self.nest;
        let held_back = api.query && !self.session.all_calls;
        // One function that forwards to another of the same name, as `__cudaLaunchKernel` does, is one call.
        if outside.depth > 0 && (held_back || outside.innermost == Some(api.family) || outside.depth == MAX_DEPTH) {
            return None;
        }
        self.nest.depth += 1;
        self.nest.innermost = Some(api.family);
        if outside.depth == 0 {
            self.nest.outermost_stack_pointer = stack_pointer;
        }
        if held_back {
            self.held = Some(call);
        } else {
            if let Some(query) = self.held.take() {
                self.write_entry(query, 0);
            }
            self.write_entry(call, outside.depth);
        }
        Some(Ticket { outside, session: self.session })
    }

    #[inline]
    pub fn exit(&mut self, call: Call, ticket: Ticket, status: Status) {
        if !std::ptr::eq(ticket.session, self.session) {
            // The process forked inside this call, and the entry is the parent's.
            return;
        }
        self.nest = ticket.outside;
        if let Some(query) = self.held.take() {
            if status.is_ok() {
                return;
            }
            self.write_entry(query, 0);
        }
        self.write_exit(call, ticket.outside.depth, status);
    }

    #[inline]
    fn stamp(&self, orders_threads: bool) -> u64 {
        if orders_threads { self.session.clock.now() } else { self.session.clock.roughly_now() }
    }

    /// They may have been among the lost records.
    #[cold]
    fn forget_definitions(&mut self) {
        (self.stacks, self.kernels) = Default::default();
    }

    fn write_entry(&mut self, call: Call, depth: u8) {
        if self.channel.take_loss() {
            self.forget_definitions();
        }
        let (api, caller) = (call.binding.api, call.frame.caller());
        self.peek.begin(caller.stack_pointer, false);
        let stack = if depth == 0 { self.stacks.identify(caller, &mut self.peek, &mut self.channel) } else { 0 };
        let context = call
            .binding
            .driver
            .filter(|_| call.binding.plan.needs_context)
            .map_or(0, |driver| driver.current_context());
        self.builder.begin(Tag::Enter, depth, api.id, self.stamp(depth == 0 || call.binding.plan.changes_objects));
        self.builder.extend([stack.into(), context]);
        Capture { call, peek: &mut self.peek }.inputs(&mut self.builder);
        self.channel.send(self.builder.finish());
    }

    fn write_exit(&mut self, call: Call, depth: u8, status: Status) {
        let api = call.binding.api;
        self.builder.begin(Tag::Exit, depth, api.id, self.stamp(call.binding.plan.changes_objects));
        self.builder.push(status.0.into());
        let plan = &call.binding.plan;
        if plan.reads_at_exit || plan.kernel.is_some() || !status.is_ok() {
            self.add_results(call, status);
        }
        self.channel.send(self.builder.finish());
    }

    #[inline(never)]
    fn add_results(&mut self, call: Call, status: Status) {
        let Binding { api, driver, plan, .. } = call.binding;
        self.peek.begin(call.frame.caller().stack_pointer, status.is_ok());
        let mut capture = Capture { call, peek: &mut self.peek };
        if plan.reads_at_exit {
            capture.outputs(status, &mut self.builder);
            capture.texts(&mut self.builder);
            capture.lists(&mut self.builder);
        }
        let Some(driver) = driver else { return };
        if !status.is_ok() && !api.probe && may_have_logged(status) {
            self.builder.text(Part::Log, 0, &driver.new_log());
        }
        if let Some(fields) = &plan.kernel {
            self.kernels.record(driver, fields, status, &mut capture, &mut self.builder, &mut self.channel);
        }
    }
}

fn may_have_logged(status: Status) -> bool {
    ![Status::NOT_READY, Status::NOT_INITIALIZED, Status::DEINITIALIZED].contains(&status)
}
