//! The opt-in checks and GPU timing. They alone act on the device, take locks, and answer calls in the driver's place.
//!
//! They too only record what they see. Whether it is a mistake is for the collector to say.
//!
//! Each is an implementation of [`Check`], with a line in [`ALL`] or in `PATCHING`.

#[cfg(target_os = "linux")]
mod bounds;
pub mod capture_range;
mod check;
mod checked_call;
mod core_dump;
mod device;
mod gpu_timing;
mod guard;
#[cfg(target_os = "linux")]
mod instrument;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod memory;
mod messages;
mod pause;
mod pinpoint;
#[cfg(target_os = "linux")]
mod races;
mod stream_captures;
#[cfg(target_os = "linux")]
mod values;
mod verify;

#[cfg(target_os = "linux")]
pub use bounds::spacing;
#[cfg(target_os = "linux")]
pub use verify::early_access;

use crate::capture::call::Call;
use crate::capture::observer::Observer;
use crate::os::{self, sync::lock};
use crate::record::per_session::PerSession;
use crate::record::session::{self, Session};
use crate::record::settings;
use crate::record::shield::{shielded, shielded_at};
use check::Check;
use checked_call::{CheckedCall, SucceededCall};
use cutrace_wire::api::{Api, Effect, Kind, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use messages::Failures;
use pause::Pause;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use stream_captures::StreamCaptures;

/// Makes a check from the session's settings. It must do nothing else, since its result may be dropped unused.
type Constructor<T> = fn(&'static Session) -> Box<T>;

/// The checks, in the order in which they see a call.
const ALL: &[(CheckId, Constructor<dyn Check>)] = &[
    (CheckId::Pinpoint, |session| Box::new(pinpoint::Pinpoint::new(session.control))),
    (CheckId::Core, |session| Box::new(core_dump::CoreDump::new(session, core_dump::Trigger::Fault))),
    (CheckId::HangDump, |session| Box::new(core_dump::CoreDump::new(session, core_dump::Trigger::Request))),
    // It has to see a free that `--guard` answers.
    #[cfg(target_os = "linux")]
    (CheckId::Values, |_| Box::new(values::Values::new())),
    (CheckId::Guard, |session| Box::new(guard::Guard::new(&session.settings))),
    (CheckId::Verify, |session| Box::new(verify::Verify::new(&session.settings))),
    (CheckId::Gpu, |_| Box::<gpu_timing::GpuTiming>::default()),
];

/// The checks that patch kernels. They see a call last, through the one `Instrument` that they share.
#[cfg(target_os = "linux")]
const PATCHING: &[(CheckId, Constructor<dyn instrument::client::Client>)] =
    &[(CheckId::Kernels, |_| Box::<bounds::Bounds>::default()), (CheckId::Races, |_| Box::new(races::Races::new()))];

static ACTIVE: PerSession<Checks> = PerSession::new();

/// The checks that were asked for, and the state that they share.
pub struct Checks {
    list: Vec<(CheckId, Box<dyn Check>)>,
    follows_pointers: bool,
    captures: StreamCaptures,
    /// `None` without a capture range.
    pause: Option<Pause>,
    /// The primary context of each device.
    primary_contexts: Mutex<FxHashMap<u32, u64>>,
    failures: Failures,
}

/// `None` unless the process is being traced with at least one check.
#[inline(never)]
pub fn active() -> Option<&'static Checks> {
    ACTIVE.get().or_else(|| {
        let is_wanted = session::existing()?.settings.checks != 0;
        if is_wanted { shielded(|| ACTIVE.get_or_init(Checks::new)).flatten() } else { None }
    })
}

/// Comes before a call with which a profiler claims CUPTI.
#[cold]
pub fn hand_over_cupti(call: Call) {
    if gpu_timing::hand_over_cupti(call) {
        ACTIVE.get().into_iter().flat_map(Checks::each).for_each(Check::before_profiler);
    }
}

/// See [`Check::before_exit`].
pub fn before_exit() {
    for check in ACTIVE.get().into_iter().flat_map(Checks::each) {
        check.before_exit();
    }
}

#[inline(never)]
pub fn pool_changed(change: &PoolChange) {
    let tell = || active().into_iter().flat_map(Checks::each).for_each(|check| check.pool_changed(change));
    // SAFETY: the location is this thread's.
    unsafe { shielded_at(os::errno_location(), tell) };
}

fn wanted<T: ?Sized>(table: &[(CheckId, Constructor<T>)], session: &'static Session) -> Vec<(CheckId, Box<T>)> {
    let wanted = table.iter().filter(|(id, _)| session.settings.checks & id.bit() != 0);
    wanted.map(|(id, make)| (*id, make(session))).collect()
}

impl Checks {
    fn new(session: &'static Session) -> Self {
        let list = wanted(ALL, session);
        #[cfg(target_os = "linux")]
        let list = Vec::from_iter(list.into_iter().chain(instrument::shared_by(wanted(PATCHING, session))));
        Self {
            follows_pointers: list.iter().any(|(_, check)| check.follows_pointers()),
            list,
            captures: StreamCaptures::default(),
            pause: settings::range_options().map(|_| Pause::default()),
            primary_contexts: Mutex::default(),
            failures: Failures::default(),
        }
    }

    fn each(&self) -> impl Iterator<Item = &(dyn Check + 'static)> {
        self.list.iter().map(|(_, check)| &**check)
    }

    /// Whether a query has to be hooked so that its answer can be put right.
    pub fn amends(&self, query: &Api) -> bool {
        self.each().any(|check| check.amends(query))
    }

    fn checked(&'static self, call: Call) -> Option<CheckedCall> {
        let (api, driver) = (call.api(), call.driver()?);
        Some(CheckedCall { call, api, driver, captures: &self.captures, failures: &self.failures })
    }

    /// Returns the call's status if it has been answered, and must not reach the driver.
    #[inline(never)]
    pub fn before(&'static self, call: Call) -> Option<Status> {
        let call = self.checked(call)?;
        shielded(|| {
            if call.api.effect == Effect::BeginCapture {
                self.captures.begin(call.argument(0));
            }
            if self.pause.as_ref().is_some_and(|pause| pause.decide(&call, self.each())) {
                self.each().for_each(|check| check.before_skipped_work(&call));
                return None;
            }
            if let Some(context) = self.context_at_risk(&call) {
                self.each().for_each(|check| check.before_context_ends(&call, context));
            }
            self.each().find_map(|check| check.before_call(&call))
        })?
    }

    /// # Safety
    /// `status` must be what the call has returned.
    #[inline(never)]
    pub unsafe fn after(&'static self, call: Call, status: Status) {
        let Some(call) = self.checked(call) else { return };
        shielded(|| {
            if ends_capture(&call, status) {
                self.captures.end(call.argument(0));
            }
            if status.is_ok() {
                // SAFETY: the caller's promise.
                self.after_success(&unsafe { SucceededCall::new(call) });
            } else {
                self.each().for_each(|check| check.after_failure(&call, status));
            }
        });
    }

    #[inline(never)]
    pub fn before_library_call(&self, call: Call) {
        if !is_about_descriptor(call) {
            shielded(|| self.each().for_each(|check| check.before_library_call(call)));
        }
    }

    #[inline(never)]
    pub fn after_library_call(&self, call: Call, status: Status) {
        let tell = || self.each().for_each(|check| check.after_library_call(call, status));
        if is_about_descriptor(call) {
            // SAFETY: the location is this thread's.
            unsafe { shielded_at(os::errno_location(), tell) }
        } else {
            shielded(tell)
        };
    }

    fn after_success(&'static self, call: &SucceededCall) {
        if call.api.effect == Effect::RetainPrimary
            && let Some(context) = call.values().and_then(|values| values.value(Role::Get(Kind::Context)))
        {
            lock(&self.primary_contexts).insert(call.argument(1) as u32, context);
        }
        if let Some(context) = self.context_at_risk(call)
            && (call.api.effect != Effect::ReleasePrimary || call.driver.primary_is_active(call.argument(0)) == 0)
        {
            self.each().for_each(|check| check.after_context_ended(call.driver, context));
        }
        // Another thread may have resumed the checks before the driver had queued this work.
        let skipping = self.skipping().filter(|_| !call.api.query).inspect(|pause| pause.set(true, self.each()));
        let tell = if skipping.is_some() { Check::after_skipped_work } else { Check::after_success };
        for (id, check) in &self.list {
            if let Err(error) = tell(&**check, call) {
                self.failures.report(*id, error);
            }
        }
    }

    /// `Some` if the thread's call has queued work outside the capture range.
    #[inline]
    fn skipping(&self) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.is_skipping())
    }

    /// The context that this call may empty.
    fn context_at_risk(&self, call: &CheckedCall) -> Option<u64> {
        match call.api.effect {
            _ if !call.call.plan().unloads_code => None,
            Effect::ResetPrimary | Effect::ReleasePrimary => {
                lock(&self.primary_contexts).get(&(call.argument(0) as u32)).copied()
            }
            _ => (call.api.name == "cuCtxDestroy").then(|| call.argument(0)),
        }
    }
}

/// A product makes a dozen such calls, which queue no work.
fn is_about_descriptor(call: Call) -> bool {
    matches!(call.plan().effect, Effect::Describe | Effect::Amend | Effect::Discard)
}

/// Whether the stream in the call's first argument is left without a capture.
fn ends_capture(call: &CheckedCall, status: Status) -> bool {
    match call.api.effect {
        Effect::BeginCapture => !status.is_ok(),
        Effect::EndCapture => {
            [Status::SUCCESS, Status::CAPTURE_INVALIDATED, Status::CAPTURE_UNJOINED].contains(&status)
        }
        Effect::None => status.is_ok() && call.api.has(Role::Destroy(Kind::Stream)),
        _ => false,
    }
}

impl Observer for Checks {
    #[inline]
    fn follows_pointers(&self) -> bool {
        self.follows_pointers && self.skipping().is_none()
    }

    #[inline]
    fn needs_parameters(&self) -> bool {
        Observer::follows_pointers(self) && self.each().any(Check::needs_parameters)
    }

    fn kernel_parameters(&self, words: &[u64]) {
        self.each().for_each(|check| check.kernel_parameters(words));
    }
}
