//! One thread's recording: which calls are written down, and how they nest.

use super::arguments::ArgumentReader;
use super::binding::Binding;
use super::call::Call;
use super::kernels::Kernels;
use super::nccl_state::NcclState;
use super::observer::Observer;
use super::open_calls::OpenCalls;
use super::{memory_arguments, platform, uploads};
use crate::arch::unwind_rule::Registers;
use crate::os::interruptions::without_cancellation;
use crate::os::memory_reader::MemoryReader;
use crate::record::backlog;
use crate::record::channel::Channel;
use crate::record::session::{ForkDetector, Session};
use crate::stack::Stacks;
use cutrace_wire::api::{ApiId, Effect, Role};
use cutrace_wire::clock::Clock;
use cutrace_wire::message::Message;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::record::{Builder, Header, MAX_TEXT_BYTES, Part, Tag};
use cutrace_wire::status::Status;
use smallvec::SmallVec;
use std::iter::empty;

/// A word for each field of a call. A launch's fit without an allocation.
pub type FieldValues = SmallVec<[u64; 16]>;

/// What every call touches comes first, so that it takes few cache lines.
#[repr(C, align(64))]
pub struct Recorder {
    session: &'static Session,
    fork_detector: ForkDetector,
    /// An outermost query whose entry is held back until it fails or calls something that is recorded.
    deferred_query: Option<Call>,
    all_calls: bool,
    wants_pools: bool,
    clock: Clock,
    /// The stamp of the last record, if that was an entry.
    shared_stamp: Option<u64>,
    /// The stamp of the last record, if that was the exit of a call that was forwarded.
    shared_exit_stamp: Option<u64>,
    channel: Channel,
    open: OpenCalls,
    builder: Builder,
    stacks: Stacks,
    kernels: Kernels,
    memory: MemoryReader,
    pub(super) nccl: NcclState,
}

/// What an exit needs from its entry.
#[derive(Clone, Copy)]
pub struct EnteredCall {
    depth: usize,
    session: &'static Session,
}

impl Recorder {
    pub fn new(session: &'static Session) -> Self {
        let mut channel = Channel::open(session);
        backlog::send(&mut channel);
        let mut recorder = Self {
            session,
            fork_detector: session.fork_detector(),
            all_calls: session.settings.all_calls,
            wants_pools: !session.settings.no_pools,
            clock: session.clock,
            channel,
            builder: Builder::default(),
            memory: MemoryReader::new(),
            stacks: Stacks::default(),
            kernels: Kernels::default(),
            open: OpenCalls::default(),
            nccl: NcclState::default(),
            deferred_query: None,
            shared_stamp: None,
            shared_exit_stamp: None,
        };
        if let Some(rank) = session.rank {
            recorder.message(&Message::Rank(rank));
        }
        recorder
    }

    /// False in a forked child.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.fork_detector.is_process_of(self.session)
    }

    #[inline(always)]
    pub fn defers_queries(&self) -> bool {
        !self.all_calls
    }

    #[inline(always)]
    pub fn wants_pools(&self) -> bool {
        self.wants_pools
    }

    /// Whether `call` is inside all the open calls, as far as that is known without unwinding. True if there are none.
    #[inline(always)]
    pub fn knows_place_of(&self, call: Call) -> bool {
        self.open.innermost().is_none_or(|open| self.stacks.is_known_inside(call.caller(), open.caller, &self.memory))
    }

    /// Forgets the open calls that `call` is not inside. The program has left them by a jump, an exception or a switch of
    /// stacks.
    #[cold]
    #[inline(never)]
    fn forget_left_calls(&mut self, call: Call) {
        while let Some(open) = self.open.innermost() {
            // SAFETY: the call is in progress, so the thread is in its caller's frame.
            if unsafe { self.stacks.is_inside(call.caller(), open.caller, &mut self.memory) } {
                return;
            }
            self.open.truncate(self.open.depth() - 1);
            self.shared_stamp = None;
        }
        self.deferred_query = None;
    }

    /// Whether the thread is in a call, and in none after a jump to `stack_pointer`. A jump from or to another stack may be
    /// a switch of coroutines, which comes back.
    #[cfg(target_os = "linux")]
    pub fn leaves_all_calls_at(&self, stack_pointer: u64) -> bool {
        let is_on_thread_stack = |address| self.memory.thread_stack_word(address).is_some();
        let caller = self.open.outermost().map(|open| open.caller.stack_pointer as u64);
        caller.is_some_and(|caller| {
            caller <= stack_pointer && [caller, stack_pointer].into_iter().all(is_on_thread_stack)
        })
    }

    #[cfg(target_os = "linux")]
    pub fn leave_all_calls(&mut self) {
        self.open.truncate(0);
        (self.shared_stamp, self.shared_exit_stamp) = (None, None);
        if self.deferred_query.take().is_none() {
            self.message(&Message::CallLeft);
        }
    }

    /// Enters a query without writing it down. One inside another call is of no interest. Its place must be known.
    #[inline(always)]
    pub fn defer_query(&mut self, call: Call) -> Option<EnteredCall> {
        if self.open.depth() > 0 {
            return None;
        }
        self.open.push(call);
        self.deferred_query = Some(call);
        Some(EnteredCall { depth: 0, session: self.session })
    }

    /// Leaves a query that has succeeded. False if its entry has been written, so that its exit has to be too.
    #[inline(always)]
    pub fn forget_deferred_query(&mut self) -> bool {
        let was_deferred = self.deferred_query.take().is_some();
        if was_deferred {
            self.open.truncate(0);
        }
        was_deferred
    }

    /// Leaves `entered` empty if the call's exit is of no interest.
    #[inline(always)]
    pub fn enter(&mut self, call: Call, entered: &mut Option<EnteredCall>) {
        if !self.knows_place_of(call) {
            self.forget_left_calls(call);
        }
        let plan = call.plan();
        if plan.query && self.defers_queries() {
            *entered = self.defer_query(call);
            return;
        }
        let (depth, enclosing) = (self.open.depth(), self.open.innermost().map(|open| open.plan));
        if enclosing.is_some_and(|enclosing| enclosing.hides(plan)) || !self.open.push(call) {
            return;
        }
        *entered = Some(EnteredCall { depth, session: self.session });
        if self.deferred_query.is_some() {
            self.write_deferred_entry();
        }
        let stamp = self.shared_stamp.filter(|_| enclosing.is_some_and(|enclosing| enclosing.forwards_to(plan)));
        self.write_entry(call, depth as u8, stamp);
    }

    /// # Safety
    /// `status` must be what the call has returned.
    #[inline(always)]
    pub unsafe fn exit(&mut self, call: Call, entered: &EnteredCall, status: Status, observer: Option<&impl Observer>) {
        if !std::ptr::eq(entered.session, self.session) {
            // The process forked inside this call, and the entry is the parent's.
            return;
        }
        let depth = if self.open.has(call, entered.depth) { Some(entered.depth) } else { self.resume(call, status) };
        let Some(depth) = depth else { return };
        self.open.truncate(depth);
        if self.deferred_query.is_some() {
            if status.is_ok() {
                self.deferred_query = None;
                return;
            }
            self.write_deferred_entry();
        }
        let (plan, depth) = (call.plan(), depth as u8);
        // Only a creation counts from its exit.
        let read_clock = || if plan.work != 0 { self.clock.about_now() } else { self.clock.now() };
        let stamp = self.shared_exit_stamp.take().unwrap_or_else(read_clock);
        self.shared_stamp = None;
        if self.open.innermost().is_some_and(|enclosing| enclosing.plan.forwards_to(plan)) {
            self.shared_exit_stamp = Some(stamp);
        }
        let header = plan.headers[1] + Header::more(depth, 0);
        let is_sent = match &plan.kernel {
            None => {
                let is_bare = !plan.reads_at_exit && (status.is_ok() || status == Status::NOT_READY);
                is_bare && self.channel.try_send(&[header, stamp, status.0.into()], empty())
            }
            Some(_) => {
                status.is_ok()
                    && !observer.is_some_and(Observer::needs_parameters)
                    && self.try_send_launch(call, [header, stamp])
            }
        };
        if !is_sent {
            self.build_exit(call, depth, stamp, status, observer);
        }
    }

    /// `call` has returned after all, when the thread had made other calls from another stack. The collector has given it
    /// up by now, so it is entered again. Returns its new depth, unless it is not.
    #[cold]
    fn resume(&mut self, call: Call, status: Status) -> Option<usize> {
        if call.plan().query && status.is_ok() {
            return None;
        }
        // A release counts from its entry, so a second entry would look like a second release.
        if call.api().fields.iter().any(|field| matches!(field.role, Role::Destroy(_) | Role::Free(_))) {
            self.session.count_lost_record();
            return None;
        }
        self.deferred_query = None;
        self.write_entry(call, 0, None);
        Some(0)
    }

    /// Gives up a recorder whose work was cut short at an unknown point.
    pub fn abandon(&self) {
        if self.is_current() {
            self.session.count_lost_record();
            self.channel.finish();
        }
    }

    /// `call` must have succeeded.
    #[inline(always)]
    fn try_send_launch(&mut self, call: Call, head: [u64; 2]) -> bool {
        let (Some([handle, pointers]), Some(driver)) = (call.plain_launch(), call.driver()) else { return false };
        // SAFETY: these are the arguments of a launch that has just succeeded.
        unsafe { self.kernels.try_send(driver, handle, pointers, head, &mut self.channel) }
    }

    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn build_exit(&mut self, call: Call, depth: u8, stamp: u64, status: Status, observer: Option<&impl Observer>) {
        if call.plan().shows_platform && status.is_ok() {
            // SAFETY: the call has succeeded.
            let mut arguments = unsafe { ArgumentReader::after_success(call, &mut self.memory) };
            for message in without_cancellation(|| platform::news(&mut arguments)) {
                self.message(&message);
            }
        }
        self.builder.begin(Tag::Exit, depth, call.plan().id, stamp);
        self.builder.push(status.0.into());
        self.add_results(call, status, observer.filter(|observer| observer.follows_pointers()));
        self.channel.send(self.builder.finish());
    }

    pub fn message(&mut self, message: &Message) {
        // Information about a call takes its place in the order from its call.
        let stamp = if let Message::Call(_) = message { 0 } else { self.clock.now() };
        match self.builder.message(stamp, message) {
            Some(record) => self.channel.send(record),
            None => self.session.count_lost_record(),
        }
    }

    /// # Safety
    /// `frame` must be one that this thread is in.
    #[inline]
    pub unsafe fn pool_change(&mut self, frame: Registers, change: &PoolChange) {
        // Reading the clock waits for all earlier loads, and the stack's are the slow ones.
        let stamp = self.clock.now();
        if self.channel.take_loss() {
            self.forget_definitions();
        }
        // SAFETY: the caller's promise.
        let stack = unsafe { self.stacks.identify(frame, &mut self.memory, &mut self.channel) };
        (self.shared_stamp, self.shared_exit_stamp) = (None, None);
        self.send_pool_change(stamp, stack, change);
    }

    /// Adds to the thread's last pool change, from which this one takes its place in the order.
    #[cfg_attr(windows, expect(dead_code, reason = "only Linux sees tensors"))]
    pub fn pool_detail(&mut self, change: &PoolChange) {
        self.send_pool_change(0, 0, change);
    }

    #[inline(always)]
    fn send_pool_change(&mut self, stamp: u64, stack: u32, change: &PoolChange) {
        const HEAD_WORDS: usize = 3;
        let mut record = [0; HEAD_WORDS + PoolChange::MAX_WORDS];
        let body = record.last_chunk_mut().expect("it has room");
        let words = HEAD_WORDS + change.encode(body).len();
        let header = Header { tag: Tag::Pool, depth: 0, api: ApiId(0), words: words as u32 };
        record[..HEAD_WORDS].copy_from_slice(&[header.pack(), stamp, stack.into()]);
        self.channel.send(&record[..words]);
    }

    /// The host has touched the target of a copy that has not run.
    ///
    /// # Safety
    /// `frame` must be one that this thread is in.
    pub unsafe fn early_access(&mut self, frame: Registers, copy: u64) {
        if self.channel.take_loss() {
            self.forget_definitions();
        }
        // SAFETY: the caller's promise.
        let stack = unsafe { self.stacks.identify(frame, &mut self.memory, &mut self.channel) };
        self.builder.begin(Tag::EarlyAccess, 0, ApiId(0), self.clock.now());
        self.builder.extend([stack.into(), copy]);
        self.channel.send(self.builder.finish());
    }

    #[cfg_attr(windows, expect(dead_code, reason = "only Linux has --kernels"))]
    pub fn device_code(&mut self, id: u64, cubin: &[u8]) {
        for piece in cubin.chunks(MAX_TEXT_BYTES) {
            self.builder.begin_definition(Tag::DeviceCode);
            self.builder.push(id);
            self.builder.text(Part::Text, 0, piece);
            self.channel.send(self.builder.finish());
        }
    }

    pub fn send_backlog(&mut self) {
        backlog::send(&mut self.channel);
    }

    /// Sends `scan` with the stack of the call that the thread is in. `kernel` is 0, or a handle that `driver` has accepted.
    #[cfg(target_os = "linux")]
    pub fn array_scan(
        &mut self,
        driver: &crate::cuda::driver::Driver,
        kernel: u64,
        scan: &cutrace_wire::values::ArrayScan,
    ) {
        let Some(caller) = self.open.outermost().map(|open| open.caller) else {
            return self.session.count_lost_record();
        };
        // SAFETY: the call is in progress, so the thread is in its caller's frame.
        let stack = unsafe { self.stacks.identify(caller, &mut self.memory, &mut self.channel) };
        let kernel = if kernel == 0 { 0 } else { self.kernels.id_of(driver, kernel, &mut self.channel) };
        self.builder.begin(Tag::ArrayScan, 0, ApiId(0), self.clock.now());
        self.builder.extend([stack.into(), kernel.into()]);
        match self.builder.finish_with(scan) {
            Some(record) => self.channel.send(record),
            None => self.session.count_lost_record(),
        }
    }

    /// See [`Stacks::take_new`].
    #[inline(always)]
    pub fn take_new_stack(&mut self) -> Option<Vec<u64>> {
        self.stacks.take_new()
    }

    pub fn memory(&mut self) -> &mut MemoryReader {
        &mut self.memory
    }

    /// The values of the fields that are known before the call has run.
    pub fn inputs(&mut self, call: Call) -> FieldValues {
        let mut arguments = ArgumentReader::checked(call, &mut self.memory);
        (0..call.api().inputs).map(|index| arguments.field(index)).collect()
    }

    /// The values of all the call's fields.
    ///
    /// # Safety
    /// The call must have succeeded.
    pub unsafe fn values(&mut self, call: Call) -> FieldValues {
        // SAFETY: the caller's promise.
        let mut arguments = unsafe { ArgumentReader::after_success(call, &mut self.memory) };
        (0..call.api().fields.len()).map(|index| arguments.field(index)).collect()
    }

    /// Has stacks and kernels defined again. Their definitions may have been among the lost records.
    #[cold]
    pub fn forget_definitions(&mut self) {
        (self.stacks, self.kernels) = Default::default();
    }

    #[cold]
    fn write_deferred_entry(&mut self) {
        if let Some(query) = self.deferred_query.take() {
            self.write_entry(query, 0, None);
        }
    }

    #[inline(always)]
    fn write_entry(&mut self, call: Call, depth: u8, stamp: Option<u64>) {
        if self.channel.take_loss() {
            self.forget_definitions();
        }
        let Binding { driver, plan, .. } = call.binding();
        let caller = call.caller();
        let stack = if depth == 0 {
            // SAFETY: the call is in progress, so the thread is in its caller's frame.
            unsafe { self.stacks.identify(caller, &mut self.memory, &mut self.channel) }
        } else {
            0
        };
        let context = driver.filter(|_| call.needs_context()).map_or(0, |driver| driver.current_context());
        let stamp = stamp.unwrap_or_else(|| self.clock.now());
        (self.shared_stamp, self.shared_exit_stamp) = (Some(stamp), None);
        let head = [plan.headers[0] + Header::more(depth, 0), stamp, stack.into(), context];
        if let Some(inputs) = call.plain_inputs()
            && self.channel.try_send(&head, inputs)
        {
            return;
        }
        self.build_entry(call, depth, stamp, [stack.into(), context]);
    }

    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn build_entry(&mut self, call: Call, depth: u8, stamp: u64, stack_and_context: [u64; 2]) {
        self.builder.begin(Tag::Enter, depth, call.api().id, stamp);
        self.builder.extend(stack_and_context);
        ArgumentReader::checked(call, &mut self.memory).inputs(&mut self.builder);
        self.channel.send(self.builder.finish());
    }

    fn add_results(&mut self, call: Call, status: Status, observer: Option<&impl Observer>) {
        let Binding { api, driver, plan, .. } = call.binding();
        let mut arguments = if status.is_ok() {
            // SAFETY: the call has succeeded.
            unsafe { ArgumentReader::after_success(call, &mut self.memory) }
        } else {
            ArgumentReader::checked(call, &mut self.memory)
        };
        if plan.reads_at_exit {
            arguments.outputs(status, &mut self.builder);
            arguments.texts(&mut self.builder);
            arguments.lists(&mut self.builder);
        }
        let Some(driver) = driver else { return };
        let is_answer = [Status::NOT_READY, Status::NOT_INITIALIZED, Status::DEINITIALIZED].contains(&status);
        if status.is_ok() && plan.allocates {
            memory_arguments::note_allocation(&mut arguments);
        } else if status.is_ok() && plan.may_upload {
            uploads::record(driver, &mut arguments, &mut self.builder, observer.is_some());
        } else if !status.is_ok() && !is_answer {
            self.builder.part_words(Part::Context, 0, 8)[0] = driver.current_context();
            if !api.probe {
                self.builder.text(Part::Log, 0, &without_cancellation(|| driver.new_log()));
            }
            if plan.effect == Effect::Copy {
                memory_arguments::record_host_operands(driver, &mut arguments, &mut self.builder);
            }
        }
        if let Some(fields) = &plan.kernel {
            let parameters =
                self.kernels.record(driver, fields, status, &mut arguments, &mut self.builder, &mut self.channel);
            if let Some((observer, parameters)) = observer.zip(parameters) {
                observer.kernel_parameters(&self.builder.words()[parameters]);
            }
        }
    }
}
