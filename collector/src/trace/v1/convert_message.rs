//! Converts version 1's messages to those in memory.

use super::stored_message as stored;
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{
    Action, Activity, Annotation, CallInfo, Comparison, Device, Difference, Message, Timed, UnguardedReason,
};

impl From<stored::Message> for Message {
    fn from(stored: stored::Message) -> Self {
        match stored {
            stored::Message::Device { ordinal, name, capability, driver_api, driver } => {
                Self::Device(Device { ordinal, name, capability, driver_api, driver })
            }
            stored::Message::Runtime(version) => Self::Runtime(version),
            stored::Message::LaunchesBlock => Self::LaunchesBlock,
            stored::Message::Unavailable(check, function, status) => Self::Unavailable(check.into(), function, status),
            stored::Message::ShadowFull => Self::ShadowFull,
            stored::Message::CanaryChanged(address, bytes) => Self::CanaryChanged(address, bytes),
            stored::Message::Compared(copy, comparison) => Self::Compared(copy, comparison.into()),
            stored::Message::Call(info) => Self::Call(info.into()),
            stored::Message::Rank(rank) => Self::Rank(rank),
            stored::Message::Timed { activity, correlation, device, stream, time } => {
                Self::Timed(Timed { activity: activity.into(), correlation, device, stream, time })
            }
            stored::Message::KernelName(number, name) => Self::KernelName(number, name),
            stored::Message::ProfilerHeld => Self::ProfilerHeld,
            stored::Message::Annotation { tid, time, action, domain, text } => {
                Self::Annotation(Annotation { tid, time, action: action.into(), domain, text })
            }
        }
    }
}

impl From<stored::Check> for CheckId {
    fn from(stored: stored::Check) -> Self {
        match stored {
            stored::Check::Pinpoint => Self::Pinpoint,
            stored::Check::Core => Self::Core,
            stored::Check::Guard => Self::Guard,
            stored::Check::Verify => Self::Verify,
            stored::Check::Gpu => Self::Gpu,
        }
    }
}

impl From<stored::Comparison> for Comparison {
    fn from(stored: stored::Comparison) -> Self {
        match stored {
            stored::Comparison::Source { changed } => Self::Source { changed },
            stored::Comparison::ReadBack { checksum, bytes_known, difference } => {
                Self::ReadBack { checksum, bytes_known, difference: difference.map(Difference::from) }
            }
        }
    }
}

impl From<stored::Difference> for Difference {
    fn from(stored::Difference { first, bytes }: stored::Difference) -> Self {
        Self { first, bytes }
    }
}

impl From<stored::CallInfo> for CallInfo {
    fn from(stored: stored::CallInfo) -> Self {
        match stored {
            stored::CallInfo::Mark(mark) => Self::Mark(mark),
            stored::CallInfo::Guarded => Self::Guarded,
            stored::CallInfo::Unguarded(obstacle) => Self::Unguarded(obstacle.into()),
            stored::CallInfo::RefusedByGuard => Self::RefusedByGuard,
            stored::CallInfo::Awaits(copy) => Self::Awaits(copy),
            stored::CallInfo::Correlation(number) => Self::Correlation(number),
        }
    }
}

impl From<stored::Obstacle> for UnguardedReason {
    fn from(stored: stored::Obstacle) -> Self {
        match stored {
            stored::Obstacle::Limit => Self::Limit,
            stored::Obstacle::Capture => Self::Capture,
            stored::Obstacle::Refused => Self::Refused,
            stored::Obstacle::Kind => Self::Kind,
        }
    }
}

impl From<stored::Activity> for Activity {
    fn from(stored: stored::Activity) -> Self {
        match stored {
            stored::Activity::Kernel(name) => Self::Kernel(name),
            stored::Activity::Copy(bytes) => Self::Copy(bytes),
            stored::Activity::Memset(bytes) => Self::Memset(bytes),
        }
    }
}

impl From<stored::Action> for Action {
    fn from(stored: stored::Action) -> Self {
        match stored {
            stored::Action::Mark => Self::Mark,
            stored::Action::Push => Self::Push,
            stored::Action::Pop => Self::Pop,
            stored::Action::Start(range) => Self::Start(range),
            stored::Action::End(range) => Self::End(range),
            stored::Action::NameThread(tid) => Self::NameThread(tid),
            stored::Action::NameStream(stream) => Self::NameStream(stream),
        }
    }
}
