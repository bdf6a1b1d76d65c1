//! A driver call, as the checks see it.

#![cfg_attr(windows, allow(dead_code, reason = "only Linux has --kernels and --values"))]

use super::messages::Failures;
use super::stream_captures::StreamCaptures;
use crate::capture::arguments::{ArgumentReader, KernelArguments};
use crate::capture::call::Call;
use crate::capture::recorder::FieldValues;
use crate::capture::thread_state::ThreadState;
use crate::cuda::driver::Driver;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::api::{Api, Field, Kind, Role};
use std::ops::Deref;

pub const PER_THREAD_STREAM: u64 = 2;

/// A driver call in progress, with what all checks share.
pub struct CheckedCall {
    pub call: Call,
    pub api: &'static Api,
    pub driver: &'static Driver,
    pub captures: &'static StreamCaptures,
    pub failures: &'static Failures,
}

/// A call that has succeeded, so its pointers are good and its results can be read.
pub struct SucceededCall(CheckedCall);

/// The arguments and results of a call.
pub struct CallValues {
    pub api: &'static Api,
    pub driver: &'static Driver,
    values: FieldValues,
}

/// The arguments of a call of cuBLAS, cuSPARSE or NCCL, and its results if it has succeeded.
pub struct LibraryCall {
    pub api: &'static Api,
    values: FieldValues,
}

impl CheckedCall {
    pub fn argument(&self, index: usize) -> u64 {
        self.call.argument(index)
    }

    /// The call's arguments, before it has run.
    pub fn inputs(&self) -> Option<CallValues> {
        let values = ThreadState::get().with_recorder(true, |recorder| recorder.inputs(self.call))?;
        Some(CallValues { api: self.api, driver: self.driver, values })
    }

    /// Far cheaper than [`Self::inputs`]. `None` unless the call is given a kernel.
    pub fn kernel_arguments(&self) -> Option<KernelArguments> {
        self.read_memory(|memory| ArgumentReader { call: self.call, memory }.kernel_arguments())?
    }

    /// Lets `read` follow the call's pointers, which may be bad.
    pub fn read_memory<T>(&self, read: impl FnOnce(&mut MemoryReader) -> T) -> Option<T> {
        ThreadState::get().with_recorder(true, |recorder| {
            // SAFETY: the call is in progress, so the thread is in its caller's frame.
            unsafe { recorder.memory().begin(self.call.caller().stack_pointer) };
            read(recorder.memory())
        })
    }

    /// The call's argument `stream`, as a function without a per-thread variant must be given it.
    pub fn explicit_stream(&self, stream: u64) -> u64 {
        if stream == 0 && self.api.per_thread { PER_THREAD_STREAM } else { stream }
    }

    /// The same, or `None` if that stream is being captured.
    pub fn stream_unless_captured(&self, stream: u64) -> Option<u64> {
        let stream = self.explicit_stream(stream);
        (!self.captures.include(&self.driver.device_api, stream)).then_some(stream)
    }
}

impl Deref for SucceededCall {
    type Target = CheckedCall;

    fn deref(&self) -> &CheckedCall {
        &self.0
    }
}

impl SucceededCall {
    /// # Safety
    /// `call` must have returned success.
    pub unsafe fn new(call: CheckedCall) -> Self {
        Self(call)
    }

    pub fn values(&self) -> Option<CallValues> {
        // SAFETY: the call has succeeded.
        let values = ThreadState::get().with_recorder(true, |recorder| unsafe { recorder.values(self.call) })?;
        Some(CallValues { api: self.api, driver: self.driver, values })
    }

    /// Like [`CheckedCall::kernel_arguments`], but it takes the pointers to be good.
    pub fn accepted_kernel_arguments(&self) -> Option<KernelArguments> {
        // SAFETY: the driver has just read these arguments.
        unsafe { self.read_arguments(|memory| ArgumentReader { call: self.call, memory }.kernel_arguments()) }?
    }

    /// Like [`CheckedCall::read_memory`], but it takes the pointers to be good.
    ///
    /// # Safety
    /// `read` may ask only for memory that the driver has just read for this call.
    pub unsafe fn read_arguments<T>(&self, read: impl FnOnce(&mut MemoryReader) -> T) -> Option<T> {
        ThreadState::get().with_recorder(true, |recorder| {
            // SAFETY: the caller's promise.
            unsafe { recorder.memory().begin_unchecked() };
            read(recorder.memory())
        })
    }

    /// `None` if the call only added to a graph.
    pub fn running_stream(&self) -> Option<u64> {
        let stream = match self.api.fields.iter().position(|field| field.role == Role::Use(Kind::Stream)) {
            Some(at) => self.call.plain_input(at).or_else(|| Some(self.values()?.values[at]))?,
            None => 0,
        };
        self.stream_unless_captured(stream)
    }
}

impl CallValues {
    pub fn all(&self) -> impl Iterator<Item = (Role, u64)> {
        let fields = self.api.fields.iter().zip(&self.values).filter(|(field, _)| field.applies(&self.values));
        fields.map(|(field, value)| (field.role, *value))
    }

    pub fn find(&self, wanted: impl Fn(Role) -> bool) -> Option<(Role, u64)> {
        self.all().find(|(role, _)| wanted(*role))
    }

    pub fn named(&self, name: &str) -> Option<u64> {
        self.api.fields.iter().zip(&self.values).find(|(field, _)| field.name == name).map(|(_, value)| *value)
    }

    pub fn value(&self, wanted: Role) -> Option<u64> {
        self.find(|role| role == wanted).map(|(_, value)| value)
    }

    /// A call without such an argument works on the default stream.
    pub fn stream(&self) -> u64 {
        self.value(Role::Use(Kind::Stream)).unwrap_or(0)
    }
}

impl LibraryCall {
    pub fn before(call: Call) -> Option<Self> {
        ThreadState::get().with_recorder(true, |recorder| Self { api: call.api(), values: recorder.inputs(call) })
    }

    /// # Safety
    /// `call` must have returned success.
    pub unsafe fn after_success(call: Call) -> Option<Self> {
        // SAFETY: the caller's promise.
        let values = ThreadState::get().with_recorder(true, |recorder| unsafe { recorder.values(call) })?;
        Some(Self { api: call.api(), values })
    }

    pub fn value_at(&self, index: usize) -> u64 {
        self.values[index]
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static Field, u64)> {
        self.api.fields.iter().zip(self.values.iter().copied())
    }

    pub fn named(&self, name: &str) -> Option<u64> {
        self.fields().find(|(field, _)| field.name == name).map(|(_, value)| value)
    }
}
