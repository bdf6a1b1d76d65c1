//! `--gpu`: has CUPTI time kernels, copies and memsets.
//!
//! CUPTI numbers each call, and tells a callback that number from inside the call. It serves one profiler at a time, so
//! it is given up as soon as the program asks for it.

use super::check::Check;
use super::checked_call::SucceededCall;
use super::device::own_work::{IS_OWN_WORK, is_own_kernel};
use super::messages::{send, send_call_info};
use crate::capture::call::Call;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult, exported, functions, result_of};
use crate::os;
use crate::os::helper_thread::HelperThread;
use crate::os::sync::lock;
use crate::record::per_session::PerSession;
use crate::record::shield::shielded;
use cutrace_wire::api::{Api, Effect};
use cutrace_wire::message::{Activity, CallInfo, Message, Timed};
use cutrace_wire::status::Status;
use rustc_hash::FxHashSet;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

const DRIVER_CALLS: u32 = 1;
/// Well past the last number of a driver call.
const CALL_NUMBERS: u32 = 2048;
const ALREADY_SUBSCRIBED: Status = Status(39);
const COPY: u32 = 1;
const MEMSET: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const KINDS: [u32; 4] = [KERNEL, COPY, MEMSET, PEER_COPY];
const EVEN_IF_UNFINISHED: u32 = 1;
/// About what a crash can lose.
const FLUSH_EVERY_NS: u64 = 200_000_000;
/// How long `_exit` waits for the last GPU times.
const LONGEST_STOP: Duration = Duration::from_secs(5);

type Buffer = [u64; 1 << 17];

functions! {
    Cupti:
    subscribe = cuptiSubscribe(subscriber: &mut u64, callback: unsafe extern "C" fn(usize, u32, u32, usize), data: usize);
    unsubscribe = cuptiUnsubscribe(subscriber: u64);
    get_call_name = cuptiGetCallbackName(domain: u32, call: u32, name: &mut usize);
    enable_callback = cuptiEnableCallback(enable: u32, subscriber: u64, domain: u32, call: u32);
    register = cuptiActivityRegisterCallbacks(
        request: extern "C" fn(&mut *mut Buffer, &mut usize, &mut usize),
        complete: unsafe extern "C" fn(usize, u32, *mut Buffer, usize, usize)
    );
    enable = cuptiActivityEnable(kind: u32);
    disable = cuptiActivityDisable(kind: u32);
    flush = cuptiActivityFlushAll(flags: u32);
    next_record = [unsafe] cuptiActivityGetNextRecord(buffer: usize, bytes: usize, record: &mut usize);
    get_time = cuptiGetTimestamp(time: &mut u64);
}

/// The program has claimed CUPTI, perhaps before it was traced.
static CLAIMED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct GpuTiming {
    has_started: AtomicBool,
    is_paused: AtomicBool,
    cupti: OnceLock<Cupti>,
    /// 0 unless CUPTI is ours.
    subscriber: AtomicU64,
    /// Stops CUPTI for a process that ends without its exit handlers.
    stopper: OnceLock<HelperThread>,
    flushed_at: AtomicU64,
    named_kernels: Mutex<FxHashSet<u64>>,
}

/// For CUPTI's callbacks and the exit handler. It is set once CUPTI has been loaded.
static RUNNING: PerSession<&GpuTiming> = PerSession::new();

/// Comes before a call with which a profiler claims CUPTI. Returns whether the call is a profiler's.
pub fn hand_over_cupti(call: Call) -> bool {
    let caller = call.caller().return_address as usize;
    // CUPTI calls these functions itself.
    if os::modules::with_module_at(caller, |module| module.export("cuptiActivityEnable").is_some()) == Some(true) {
        return false;
    }
    CLAIMED.store(true, Release);
    if RUNNING.get().is_some_and(|timing| timing.stop()) {
        send(Message::ProfilerHeld);
    }
    true
}

impl Check for GpuTiming {
    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        match call.api.effect {
            Effect::Init => self.start(call.driver)?,
            Effect::SyncContext | Effect::SyncStream | Effect::SyncEvent => {
                _ = call.captures.without_any(|| self.collect())
            }
            _ => {}
        }
        Ok(())
    }

    fn pause(&self) {
        self.set_timing(false);
    }

    fn resume(&self) {
        self.set_timing(true);
    }

    /// Stopping takes locks and allocates, and a signal may have interrupted this thread inside either. So another thread
    /// does it, and is not waited for long if it gets stuck on a lock that this one holds.
    fn before_exit(&self) {
        if self.subscriber.load(Acquire) != 0
            && let Some(stopper) = self.stopper.get()
        {
            stopper.run_and_wait(LONGEST_STOP);
        }
    }
}

impl GpuTiming {
    /// The driver has just been initialized.
    fn start(&'static self, driver: &Driver) -> CallResult {
        extern "C" fn stop_at_exit() {
            shielded(|| RUNNING.get().map(|timing| timing.stop()));
        }
        if self.has_started.swap(true, AcqRel) {
            return Ok(());
        }
        if CLAIMED.load(Acquire) {
            send(Message::ProfilerHeld);
            return Ok(());
        }
        let library = os::cupti::open(driver.version() / 1000);
        let library = library.ok_or(CallError { function: "CUPTI", status: Status::SYMBOL_NOT_FOUND })?;
        let library = Box::leak(Box::new(library));
        // SAFETY: the library is CUPTI, and is never closed.
        let cupti = self.cupti.get_or_init(|| unsafe { Cupti::of(&|symbol| exported(library, symbol)) });
        RUNNING.get_or_init(|_| self);
        match result_of(|subscriber| cupti.subscribe(subscriber, note_call, 0)) {
            Err(error) if error.status == ALREADY_SUBSCRIBED => {
                send(Message::ProfilerHeld);
                return Ok(());
            }
            subscriber => self.subscriber.store(subscriber?, Release),
        }
        let enabled = self.enable(cupti);
        os::at_exit(stop_at_exit);
        if let Ok(stopper) = HelperThread::spawn(|| stop_at_exit()) {
            let _ = self.stopper.set(stopper);
        }
        enabled.inspect_err(|_| _ = self.stop())
    }

    fn enable(&self, cupti: &Cupti) -> CallResult {
        for call in 1..CALL_NUMBERS {
            let name = result_of(|name| cupti.get_call_name(DRIVER_CALLS, call, name)).ok().filter(|name| *name != 0);
            // SAFETY: CUPTI has given the address of a constant string.
            let api = name.and_then(|name| Api::find(unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes()));
            if api.is_some_and(|api| {
                matches!(api.effect, Effect::Launch | Effect::LaunchGraph | Effect::Copy | Effect::Memset)
            }) {
                cupti.enable_callback(1, self.subscriber.load(Acquire), DRIVER_CALLS, call)?;
            }
        }
        cupti.register(lend_buffer, take_buffer)?;
        KINDS.into_iter().try_for_each(|kind| cupti.enable(kind))
    }

    /// Work that has been queued keeps its times.
    fn set_timing(&self, is_on: bool) {
        self.is_paused.store(!is_on, Relaxed);
        if let Some(cupti) = self.cupti.get().filter(|_| self.subscriber.load(Acquire) != 0) {
            for kind in KINDS {
                _ = if is_on { cupti.enable(kind) } else { cupti.disable(kind) };
            }
        }
    }

    /// Collects what there is, and lets go of CUPTI. False if it was not ours.
    fn stop(&self) -> bool {
        let (Some(cupti), subscriber @ 1..) = (self.cupti.get(), self.subscriber.swap(0, AcqRel)) else { return false };
        for kind in KINDS {
            _ = cupti.disable(kind);
        }
        let _ = (cupti.flush(EVEN_IF_UNFINISHED), cupti.unsubscribe(subscriber));
        true
    }

    /// The host has just waited for the device, so there may be finished records.
    fn collect(&self) {
        let now = os::monotonic_ns();
        if self.subscriber.load(Acquire) != 0
            && now > self.flushed_at.load(Relaxed) + FLUSH_EVERY_NS
            && let Some(cupti) = self.cupti.get()
        {
            self.flushed_at.store(now, Relaxed);
            let _ = cupti.flush(0);
        }
    }

    /// `offset` leads from CUPTI's clock to the monotonic one.
    ///
    /// # Safety
    /// `record` must be one of CUPTI's. Every version of each kind has these members at these offsets.
    unsafe fn read(&self, record: usize, offset: u64) -> Option<Timed> {
        // SAFETY: the caller's promise.
        let half = |at| unsafe { ((record + at) as *const u32).read_unaligned() };
        let word = |at| u64::from(half(at)) | u64::from(half(at + 4)) << 32;
        let (activity, device, correlation) = match half(0) {
            KERNEL => {
                // SAFETY: a kernel's record has the address of its name, or null.
                let name = unsafe { CStr::from_ptr((word(104) as *const c_char).as_ref()?) };
                if is_own_kernel(name.to_bytes()) {
                    return None;
                }
                (Activity::Kernel(self.name(name)), 40, 92)
            }
            COPY => (Activity::Copy(word(8)), 32, 44),
            PEER_COPY => (Activity::Copy(word(8)), 32, 60),
            MEMSET => (Activity::Memset(word(8)), 32, 44),
            _ => return None,
        };
        let time = word(16).wrapping_add(offset)..word(24).wrapping_add(offset);
        let has_run = 0 < word(16) && word(16) <= word(24);
        has_run.then(|| Timed {
            activity,
            correlation: half(correlation),
            device: half(device),
            stream: half(device + 8),
            time,
        })
    }

    fn name(&self, name: &CStr) -> u64 {
        let name = &name.to_bytes()[..name.count_bytes().min(cutrace_wire::record::MAX_TEXT_BYTES)];
        let number = xxhash_rust::xxh3::xxh3_64(name);
        if lock(&self.named_kernels).insert(number) {
            send(Message::KernelName(number, String::from_utf8_lossy(name).into()));
        }
        number
    }
}

unsafe extern "C" fn note_call(_: usize, _: u32, _: u32, data: usize) {
    const ENTERING: u32 = 0;
    // SAFETY: `data` is a `CUpti_CallbackData`, which has these two at these offsets.
    let (site, correlation) = unsafe { (*(data as *const u32), *((data + 64) as *const u32)) };
    if site == ENTERING && !IS_OWN_WORK.get() && RUNNING.get().is_some_and(|it| !it.is_paused.load(Relaxed)) {
        send_call_info(CallInfo::Correlation(correlation));
    }
}

extern "C" fn lend_buffer(buffer: &mut *mut Buffer, bytes: &mut usize, max_records: &mut usize) {
    (*buffer, *bytes, *max_records) = (Box::into_raw(Box::<Buffer>::new_uninit()).cast(), size_of::<Buffer>(), 0);
}

unsafe extern "C" fn take_buffer(_: usize, _: u32, buffer: *mut Buffer, _: usize, bytes: usize) {
    shielded(|| {
        let Some(timing) = RUNNING.get() else { return };
        let Some(cupti) = timing.cupti.get() else { return };
        let Ok(cupti_time) = result_of(|time| cupti.get_time(time)) else { return };
        let (offset, mut record) = (os::monotonic_ns().wrapping_sub(cupti_time), 0);
        // SAFETY: CUPTI has filled that many bytes of the buffer, and each record is one that it has just found there.
        unsafe {
            while cupti.next_record(buffer as usize, bytes, &mut record).is_ok() {
                if let Some(timed) = timing.read(record, offset) {
                    send(Message::Timed(timed));
                }
            }
        }
    });
    // SAFETY: the buffer came from `lend_buffer`, and CUPTI is done with it.
    drop(unsafe { Box::from_raw(buffer.cast::<std::mem::MaybeUninit<Buffer>>()) });
}
