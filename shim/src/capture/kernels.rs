//! Records which kernel a call was given, and its parameter bytes.
//!
//! This happens after the call, when the driver has had its say on the handle: asking about a dead one could crash a
//! program whose launch would only have failed.

use super::addresses::HostPointerFinder;
use super::arguments::ArgumentReader;
use super::plan::KernelFields;
use crate::cuda::driver::Driver;
use crate::os::interruptions::without_cancellation;
use crate::os::memory_reader::MemoryReader;
use crate::record::channel::Channel;
use cutrace_wire::record::{Builder, Header, MAX_LOCAL_ID, MAX_PARAMETER_BYTES, Part, Tag};
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Failures that blame the launch's shape, so the handle was good.
const SHAPE_REFUSED: [Status; 4] = [
    Status::INVALID_VALUE,
    Status::OUT_OF_RESOURCES,
    Status::COOPERATIVE_LAUNCH_TOO_LARGE,
    Status::INVALID_CLUSTER_SIZE,
];

static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Makes every thread ask again. Called before code is unloaded, so before any handle can be reused.
pub fn forget_all() {
    UNLOADS.fetch_add(1, Release);
}

struct Kernel {
    id: u32,
    parameters: Vec<(usize, usize)>,
    bytes: usize,
    /// A bit for each of the first 64 words that is a parameter by itself, and for each that lies in a larger one.
    whole_words: u64,
    member_words: u64,
}

#[derive(Default)]
pub struct Kernels {
    known: FxHashMap<u64, Kernel>,
    unloads: u64,
    /// Has room for the parameters of every known kernel, and for their `HostWords` part.
    scratch: Vec<u64>,
    host_pointers: HostPointerFinder,
}

impl Kernels {
    /// Sends the exit of a launch that succeeded, if its kernel is known. Otherwise [`Self::record`] has to.
    ///
    /// # Safety
    /// `driver` must have just launched `handle`, with `pointers` as its `kernelParams`.
    #[inline(always)]
    pub unsafe fn try_send(
        &mut self,
        driver: &Driver,
        handle: u64,
        pointers: u64,
        [header, stamp]: [u64; 2],
        channel: &mut Channel,
    ) -> bool {
        let Some(kernel) = self.known.get(&handle) else { return false };
        if pointers == 0 || UNLOADS.load(Acquire) != self.unloads {
            return false;
        }
        let mut length = kernel.bytes.div_ceil(8);
        let Some(words) = self.scratch.get_mut(..length + 2) else { return false };
        words.fill(0);
        for (index, &(offset, size)) in kernel.parameters.iter().enumerate() {
            // SAFETY: the driver has just read the same bytes, and `kernel.bytes` covers every parameter.
            unsafe {
                copy(
                    (pointers as *const *const u8).add(index).read_unaligned(),
                    words.as_mut_ptr().cast::<u8>().add(offset),
                    size,
                );
            };
        }
        if let mask @ 1.. = self.host_pointers.find(driver, &words[..length], kernel.whole_words, kernel.member_words) {
            words[length..].copy_from_slice(&[Part::HostWords.pack(0, 8), mask]);
            length += 2;
        }
        let header = header + Header::more(0, 1 + length);
        let head = [header, stamp, Status::SUCCESS.0.into(), Part::Parameters.pack(kernel.id, kernel.bytes)];
        channel.try_send(&head, words[..length].iter().copied())
    }

    #[inline]
    fn forget_if_stale(&mut self) {
        let unloads = UNLOADS.load(Acquire);
        if unloads != self.unloads || self.known.len() == MAX_LOCAL_ID as usize {
            self.known.clear();
            self.unloads = unloads;
        }
    }

    /// `driver` must have accepted `handle`. A new kernel is defined first.
    #[inline(never)]
    pub fn id_of(&mut self, driver: &Driver, handle: u64, channel: &mut Channel) -> u32 {
        self.forget_if_stale();
        if let Some(kernel) = self.known.get(&handle) {
            return kernel.id;
        }
        let kernel = without_cancellation(|| define(&mut self.known, driver, handle, channel));
        self.scratch.resize(self.scratch.len().max(kernel.bytes.div_ceil(8) + 2), 0);
        kernel.id
    }

    /// Returns where the parameters are among the builder's words.
    #[inline]
    pub fn record(
        &mut self,
        driver: &Driver,
        fields: &KernelFields,
        status: Status,
        arguments: &mut ArgumentReader<'_>,
        builder: &mut Builder,
        channel: &mut Channel,
    ) -> Option<Range<usize>> {
        let is_set = |value: &u64| *value != 0;
        let handle = fields.handles.into_iter().map(|at| arguments.field(at.into())).find(is_set)?;
        self.forget_if_stale();
        let kernel = match self.known.get(&handle) {
            Some(kernel) => kernel,
            None if status.is_ok() || SHAPE_REFUSED.contains(&status) => {
                self.id_of(driver, handle, channel);
                self.known.get(&handle)?
            }
            None => return None,
        };
        let start = builder.words().len() + 1;
        let out = if let Some(pointers) = fields.params.map(|at| arguments.field(at.into())).filter(is_set) {
            let out = builder.part_bytes(Part::Parameters, kernel.id, kernel.bytes);
            for (index, &(offset, size)) in kernel.parameters.iter().enumerate() {
                let address = arguments.memory.word(pointers.wrapping_add(8 * index as u64));
                if let Some(value) = address.and_then(|address| arguments.memory.bytes(address, size)) {
                    out[offset..][..size].copy_from_slice(value);
                }
            }
            out
        } else {
            let bytes = fields
                .extra
                .map(|at| arguments.field(at.into()))
                .and_then(|extra| packed(extra, arguments.memory))
                .unwrap_or_default();
            let out = builder.part_bytes(Part::Parameters, kernel.id, bytes.len());
            out.copy_from_slice(bytes);
            out
        };
        let parameters = start..start + out.len() / 8;
        if status.is_ok() {
            let words = &builder.words()[parameters.clone()];
            if let mask @ 1.. = self.host_pointers.find(driver, words, kernel.whole_words, kernel.member_words) {
                builder.part_words(Part::HostWords, 0, 8)[0] = mask;
            }
        } else if SHAPE_REFUSED.contains(&status) {
            // SAFETY: the status shows that the driver accepted the handle.
            if let Some(limits) = without_cancellation(|| unsafe { driver.limits(handle) }) {
                builder.part_words(Part::Limits, 0, size_of_val(&limits)).copy_from_slice(&limits);
            }
        }
        Some(parameters)
    }
}

/// # Safety
/// As for `copy_nonoverlapping`.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, size: usize) {
    // Nearly all parameters have one of these sizes. Each compiles to one move.
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            8 => to.cast::<[u8; 8]>().write(from.cast::<[u8; 8]>().read()),
            4 => to.cast::<[u8; 4]>().write(from.cast::<[u8; 4]>().read()),
            _ => to.copy_from_nonoverlapping(from, size),
        }
    }
}

#[cold]
fn define<'a>(
    known: &'a mut FxHashMap<u64, Kernel>,
    driver: &Driver,
    handle: u64,
    channel: &mut Channel,
) -> &'a Kernel {
    // SAFETY: the call's status shows that the driver accepted the handle.
    let mut info = unsafe { driver.kernel(handle) };
    // These questions end in errors, which must not be taken for the program's.
    driver.new_log();
    if info.parameters.iter().any(|(offset, size)| offset.saturating_add(*size) > MAX_PARAMETER_BYTES) {
        info.parameters.clear();
    }
    let id = known.len() as u32 + 1;
    let mut builder = Builder::default();
    builder.begin_definition(Tag::Kernel);
    builder.push(id.into());
    builder.text(Part::Text, 0, &info.name);
    let layout = builder.part_words(Part::Layout, 0, 8 * info.parameters.len());
    for (word, &(offset, size)) in layout.iter_mut().zip(&info.parameters) {
        *word = offset as u64 | (size as u64) << 32;
    }
    channel.send(builder.finish());
    let bytes = info.parameters.iter().map(|(offset, size)| offset + size).max().unwrap_or(0);
    let words_where = |wanted: fn(usize) -> bool| {
        let parameters = info.parameters.iter().filter(|(_, size)| wanted(*size));
        let words = parameters.flat_map(|(offset, size)| offset.div_ceil(8)..((offset + size) / 8).min(64));
        words.fold(0, |mask, at| mask | 1 << at)
    };
    let (whole_words, member_words) = (words_where(|size| size == 8), words_where(|size| size > 8));
    known.entry(handle).or_insert(Kernel { id, parameters: info.parameters, bytes, whole_words, member_words })
}

/// The parameters in a launch's `extra`: pairs of a key and a pointer, up to a key of 0.
pub fn packed(extra: u64, memory: &mut MemoryReader) -> Option<&[u8]> {
    const BUFFER: u64 = 1;
    const SIZE: u64 = 2;
    let (mut buffer, mut size) = (None, None);
    for pair in [extra, extra.wrapping_add(16)] {
        match memory.word(pair)? {
            BUFFER => buffer = memory.word(pair + 8),
            SIZE => size = memory.word(pair + 8).and_then(|address| memory.word(address)),
            _ => break,
        }
    }
    memory.bytes(buffer?, (size? as usize).min(MAX_PARAMETER_BYTES))
}
