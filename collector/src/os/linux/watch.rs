//! Finds out when and how a process ends, even if it is not our child.

use super::descriptors;
use super::stat::Stat;
use crate::event::{Ending, Signal};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub struct ProcessWatch {
    pid: Option<Pid>,
    /// From Linux 6.15 on, this keeps the status after the parent has collected it. All else works without it.
    handle: Option<OwnedFd>,
    layout: Option<[u64; 4]>,
}

pub fn ending(status: ExitStatus) -> Ending {
    let killed = status.signal().map(|signal| Ending::Killed(Signal(signal as u32)));
    killed.unwrap_or(Ending::Exited(status.code().unwrap_or(0) as u32))
}

impl ProcessWatch {
    pub fn new(pid: u32) -> Self {
        let (pid, layout) = (Pid::from_raw(pid as i32), Stat::of(pid).and_then(|stat| stat.layout()));
        Self {
            layout,
            pid,
            handle: pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()).filter(descriptors::can_spare),
        }
    }

    /// How the process has ended, or `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        let status = match self.pid.filter(|pid| test_kill_process(*pid) != Err(Errno::SRCH)) {
            Some(pid) => Some(Stat::of(pid.as_raw_pid() as u32)?.zombie_status()?),
            None => self.collected_status(),
        };
        Some(status.map_or(Ending::Vanished, |status| ending(ExitStatus::from_raw(status))))
    }

    /// Whether the process has called `exec` since the watch began.
    pub fn is_replaced(&self) -> bool {
        let now = self.pid.and_then(|pid| Stat::of(pid.as_raw_pid() as u32)?.layout());
        self.layout.zip(now).is_some_and(|(before, now)| before != now)
    }

    fn collected_status(&self) -> Option<i32> {
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: the struct holds only integers, and is the one that this request fills in.
        let (result, info) = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = wanted;
            (libc::ioctl(self.handle.as_ref()?.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info), info)
        };
        (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
    }
}
