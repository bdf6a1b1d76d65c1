//! `--pinpoint`: follows each launch with a progress mark.

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::messages::send_call_info;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult, result_of};
use crate::os::sync::lock;
use crate::record::settings;
use cutrace_wire::api::Effect;
use cutrace_wire::marks::{BANKS, Bank, Marks};
use cutrace_wire::message::CallInfo;
use cutrace_wire::shared::Control;
use cutrace_wire::status::Status;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

const PORTABLE_AND_MAPPED: u32 = 3;

pub struct Pinpoint {
    marks: &'static Marks,
    /// For each bank: the context that has registered it, and its address on the device. Launches only read these.
    banks: [[AtomicU64; 2]; BANKS],
    /// Held while a bank is registered, and set for good if the driver refuses that.
    lasting_error: Mutex<Option<CallError>>,
}

impl Pinpoint {
    pub fn new(settings: &'static Control) -> Self {
        Self { marks: &settings.marks, banks: Default::default(), lasting_error: Mutex::default() }
    }

    fn mark(&self, cuda: &DeviceApi, context: u64, stream: u64) -> CallResult {
        let bank = self.bank(cuda, context)?;
        let (mark, offset) = self.marks.issue();
        let result = cuda.write_value(stream, bank + offset, mark, 0);
        // After a fault the mark is rightly never reached. After any other failure it would blame a good launch.
        if result.is_ok() || result.is_err_and(|error| error.status.is_sticky()) {
            send_call_info(CallInfo::Mark(mark));
        }
        result
    }

    /// Registers a bank for `context`, unless it has one. That comes before its first launch, which may fault at once.
    #[inline]
    fn bank(&self, cuda: &DeviceApi, context: u64) -> CallResult<u64> {
        self.registered(context).map_or_else(|| self.register(cuda, context), Ok)
    }

    fn registered(&self, context: u64) -> Option<u64> {
        self.banks
            .iter()
            .find(|[owner, _]| context != 0 && owner.load(Acquire) == context)
            .map(|[_, address]| address.load(Acquire))
    }

    #[cold]
    fn register(&self, cuda: &DeviceApi, context: u64) -> CallResult<u64> {
        let mut lasting_error = lock(&self.lasting_error);
        if let Some(known) = self.registered(context).map(Ok).or(lasting_error.map(Err)) {
            return known;
        }
        let free = self.banks.iter().zip(&self.marks.banks).find(|([owner, _], _)| owner.load(Acquire) == 0);
        let ([owner, slot], bank) =
            free.ok_or(CallError { function: "cuMemHostRegister", status: Status::OUT_OF_RESOURCES })?;
        let host = std::ptr::from_ref(bank) as usize;
        let address = cuda.in_relaxed_capture_mode(|| {
            // SAFETY: the bank has that size, and is never unmapped.
            unsafe { cuda.register(host, size_of::<Bank>(), PORTABLE_AND_MAPPED) }?;
            result_of(|address| cuda.get_device_address(address, host, 0))
        });
        // Without a live context, it is the program's launch that is at fault.
        let is_lasting = |status: Status| {
            !status.is_sticky() && ![Status::INVALID_CONTEXT, Status::CONTEXT_IS_DESTROYED].contains(&status)
        };
        slot.store(
            address.inspect_err(|error| *lasting_error = Some(*error).filter(|error| is_lasting(error.status)))?,
            Release,
        );
        owner.store(context, Release);
        address
    }
}

fn is_launch(call: &CheckedCall) -> bool {
    matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph)
}

impl Check for Pinpoint {
    fn before_call(&self, call: &CheckedCall) -> Option<Status> {
        if is_launch(call) {
            // A failure comes up again after the launch.
            let _ = self.bank(&call.driver.device_api, call.driver.current_context());
        }
        None
    }

    fn after_success(&self, call: &SucceededCall) -> CallResult {
        if is_launch(call)
            && let Some(stream) = call.running_stream()
        {
            self.mark(&call.driver.device_api, call.driver.current_context(), stream)?;
        }
        Ok(())
    }

    /// Registering may wait for the device, so it is not left to the first launch in the range.
    fn before_skipped_work(&'static self, call: &CheckedCall) {
        self.before_call(call);
    }

    fn after_skipped_work(&'static self, call: &SucceededCall) -> CallResult {
        if settings::range_options().is_some_and(|it| it.needs_all_marks) { self.after_success(call) } else { Ok(()) }
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        for [owner, _] in &self.banks {
            let _ = owner.compare_exchange(context, 0, AcqRel, Acquire);
        }
    }
}
