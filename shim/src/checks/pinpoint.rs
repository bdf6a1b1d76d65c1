//! `--pinpoint`: follows each launch with a progress mark.

use super::actions::{Actions, Outcome, Refusal, result_of};
use super::{aside, lock};
use cutrace_wire::marks::{BANKS, Bank, Marks};
use cutrace_wire::remark::Aside;
use cutrace_wire::status::Status;
use std::sync::Mutex;

const PORTABLE_AND_MAPPED: u32 = 3;

pub struct Pinpoint {
    marks: &'static Marks,
    owners: Mutex<[Option<Owner>; BANKS]>,
}

/// The context that has registered a bank, and the bank's address on the device.
type Owner = (u64, Outcome<u64>);

impl Pinpoint {
    pub fn new(marks: &'static Marks) -> Self {
        Self { marks, owners: Mutex::default() }
    }

    pub fn mark(&self, actions: &Actions, context: u64, stream: u64) -> Outcome {
        let bank = self.bank(actions, context)?;
        let (mark, offset) = self.marks.issue();
        let result = actions.write_value(stream, bank + offset, mark, 0);
        // After a fault the mark is rightly never reached. After any other failure it would blame a good launch.
        if result.is_ok() || result.is_err_and(|refusal| refusal.status.is_sticky()) {
            aside(Aside::Mark(mark));
        }
        result
    }

    fn bank(&self, actions: &Actions, context: u64) -> Outcome<u64> {
        let mut owners = lock(&self.owners);
        if let Some((_, address)) = owners.iter().flatten().find(|(owner, _)| *owner == context) {
            return *address;
        }
        let free = owners.iter_mut().zip(&self.marks.banks).find(|(owner, _)| owner.is_none());
        let (owner, bank) = free.ok_or(Refusal { function: "cuMemHostRegister", status: Status::OUT_OF_RESOURCES })?;
        let host = std::ptr::from_ref(bank) as usize;
        let address = actions.beside_captures(|| {
            actions.register(host, size_of::<Bank>(), PORTABLE_AND_MAPPED)?;
            result_of(|address| actions.get_device_address(address, host, 0))
        });
        owner.insert((context, address)).1
    }

    /// Registers a bank now, since a launch that faults at once would leave no chance to.
    pub fn prepare(&self, actions: &Actions, context: u64) {
        let _ = self.bank(actions, context);
    }

    pub fn forget_context(&self, context: u64) {
        lock(&self.owners).iter_mut().for_each(|owner| _ = owner.take_if(|(owner, _)| *owner == context));
    }
}
