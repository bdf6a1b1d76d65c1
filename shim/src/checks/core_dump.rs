//! Has the driver write a lightweight dump and stop the program: at a fault for `--core`, and when the collector asks for
//! `--on-hang dump`.

use super::check::Check;
use super::checked_call::SucceededCall;
use crate::cuda::functions::CallResult;
use crate::record::session::Session;
use cutrace_wire::api::Effect;
use cutrace_wire::shared::CORE_PIPE_EXTENSION;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const ENABLE_AT_FAULT: u32 = 1;
const ENABLE_ON_REQUEST: u32 = 4;
const FILE: u32 = 5;
const PIPE: u32 = 6;
const FLAGS: u32 = 7;
/// Leaves out memory of every kind. The one bit that is not set would skip the abort, and the program would then get
/// success for the kernel that faulted.
const LIGHTWEIGHT: u32 = 0b10_1111;

pub enum Trigger {
    Fault,
    Request,
}

pub struct CoreDump {
    trigger: Trigger,
    session: &'static Session,
    has_told_driver: AtomicBool,
}

impl CoreDump {
    pub fn new(session: &'static Session, trigger: Trigger) -> Self {
        Self { trigger, session, has_told_driver: AtomicBool::new(false) }
    }

    /// Only the collector knows the names of the run's files. If it has not answered yet, it is told where to look.
    fn path(&self) -> Vec<u8> {
        let control = self.session.control;
        if control.admitted.is_raised() {
            return control.core_path.load();
        }
        let path = std::env::temp_dir().join(format!("cutrace-{:016x}.nvcudmp", self.session.token));
        control.fallback_core_path.store(std::path::absolute(&path).unwrap_or(path).as_os_str().as_encoded_bytes());
        control.fallback_core_path.load()
    }
}

impl Check for CoreDump {
    /// The options must be set after `cuInit`, and before the first context is made.
    fn after_success(&self, call: &SucceededCall) -> CallResult {
        if call.api.effect != Effect::Init || self.has_told_driver.swap(true, Relaxed) {
            return Ok(());
        }
        let path = self.path();
        let (file, pipe) =
            ([&path[..], b"\0"].concat(), [&path[..], b".", CORE_PIPE_EXTENSION.as_bytes(), b"\0"].concat());
        let trigger: &[(u32, &[u8])] = match self.trigger {
            Trigger::Fault => &[(ENABLE_AT_FAULT, &[1])],
            Trigger::Request => &[(PIPE, &pipe), (ENABLE_ON_REQUEST, &[1])],
        };
        for &(option, value) in [(FILE, &file[..]), (FLAGS, &LIGHTWEIGHT.to_ne_bytes())].iter().chain(trigger) {
            // SAFETY: the value has that many bytes.
            unsafe { call.driver.device_api.set_core_option(option, value.as_ptr() as usize, &mut value.len()) }?;
        }
        Ok(())
    }
}
