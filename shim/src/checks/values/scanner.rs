//! What one context needs in order to scan, and the launch of a scan.

use super::layout::{
    ACCUMULATOR_BYTES, DeviceOperand, FEW_OPERANDS, FORMAT_BITS, Header, MANY_OPERANDS, Parameter, REPORTS, Report,
    SCAN, THREADS, format_of,
};
use super::operands::Selection;
use crate::checks::device::kernel::OwnKernel;
use crate::checks::device::ring::Ring;
use crate::checks::device::scratch::Scratch;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallResult, result_of};
use crate::os::interruptions::while_holding;
use crate::os::sync::with_brief_lock;
use cutrace_wire::values::ScannedArray;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock};

/// Each thread of a block has four chunks in flight, so a block reads this much in two rounds.
const BLOCK_BYTES: u64 = 32 << 10;
/// So many blocks keep the largest device's memory busy. More would only contend for the accumulator.
const MAX_BLOCKS: u64 = 512;
/// Scans take accumulators in turn, and captured ones have as many again to themselves. Two that share one would have to
/// run in the same microseconds in order to clash.
const ACCUMULATORS: u64 = 1 << 15;
const FLAGS: u32 = 1 << 19;

pub struct Scanner {
    pub context: u64,
    pub device: u32,
    pub driver: &'static Driver,
    small: OwnKernel,
    large: OwnKernel,
    /// The addresses that every scan shares.
    header: Header,
    own_stream: u64,
    /// How many accumulators have been taken outside captures, and in them.
    taken: [AtomicU64; 2],
    flags: Mutex<Flags>,
    /// Held for reading from when a scan's operands are looked up until it has been queued.
    queuing: RwLock<()>,
}

/// The flags that tell captured scans of the end of their memory.
#[derive(Default)]
struct Flags {
    by_memory: FxHashMap<Range<u64>, u32>,
    last: u32,
}

/// A scan that is ready to be queued.
pub struct Prepared {
    pub number: u64,
    pub stream: u64,
    pub is_captured: bool,
    /// Their blocks are not counted yet.
    operands: SmallVec<[DeviceOperand; FEW_OPERANDS]>,
}

impl Prepared {
    pub fn without_operands(&self) -> Self {
        Self { operands: SmallVec::new(), ..*self }
    }

    pub fn append(&mut self, later: &Self) {
        self.operands.extend_from_slice(&later.operands);
    }

    pub fn count(&self) -> usize {
        self.operands.len()
    }

    pub fn bytes(&self) -> u64 {
        self.operands.iter().map(|operand| operand.bytes).sum()
    }

    pub fn reads(&self, memory: &Range<u64>) -> bool {
        self.operands.iter().any(|it| it.address < memory.end && memory.start < it.address + it.bytes)
    }
}

impl Scanner {
    /// Sets up the current context. That may wait for all of its work, so it has to come before the first.
    pub fn new(driver: &'static Driver, context: u64, ring: &'static Ring<Report, REPORTS>) -> CallResult<Self> {
        let (cuda, mut scratch) = (&driver.device_api, Scratch::default());
        let [small, large] = OwnKernel::load_all(cuda, SCAN, [c"cutrace_scan_small", c"cutrace_scan_large"])?;
        let accumulators = scratch.take(cuda, 2 * (ACCUMULATORS + MANY_OPERANDS as u64) * ACCUMULATOR_BYTES)?;
        let (is_freed, reported) = (scratch.take(cuda, FLAGS.into())?, scratch.take(cuda, 4)?);
        ring.register(cuda)?;
        Ok(Self {
            context,
            device: result_of(|device| cuda.get_device(device))?,
            driver,
            small,
            large,
            header: Header {
                reports: ring.device_address(cuda)?,
                reported,
                accumulators,
                is_freed,
                ..Header::default()
            },
            own_stream: scratch.stream(cuda)?,
            taken: Default::default(),
            flags: Mutex::default(),
            queuing: RwLock::default(),
        })
    }

    /// Runs `work`, which looks tensors up and queues their scan. [`Self::wait_for_queuing`] waits for it.
    pub fn while_queuing<T>(&self, work: impl FnOnce() -> T) -> T {
        while_holding(self.queuing.read().unwrap_or_else(PoisonError::into_inner), work)
    }

    /// Afterwards, each scan of a tensor that has been forgotten is on its stream, where a free waits for it.
    pub fn wait_for_queuing(&self) {
        drop(self.queuing.write());
    }

    /// An operand that cannot be kept safe in a graph is left unscanned.
    pub fn prepare(&self, number: u64, stream: u64, is_captured: bool, selection: &mut Selection) -> Prepared {
        let (mut memory, mut operands) = (selection.memory.drain(..), SmallVec::new());
        for operand in selection.operands.iter_mut().filter(|operand| operand.is_scanned) {
            let flag = memory.next().map_or(Some(0), |memory| with_brief_lock(&self.flags, |flags| flags.of(memory)));
            operand.is_scanned = flag.is_some();
            operands.extend(flag.map(|flag| DeviceOperand {
                address: operand.address,
                bytes: operand.bytes,
                end_block: 0,
                format_and_flag: flag << FORMAT_BITS | format_of(operand.element),
            }));
        }
        Prepared { number, stream, is_captured, operands }
    }

    /// The scanner's context must be the current one.
    ///
    /// A capture gets a node even if there is nothing to scan. A program that captures the same work twice may update one
    /// graph from the other, which needs both to have the same nodes.
    pub fn queue(&self, scan: &Prepared) -> CallResult {
        let header = Header { number: scan.number, total: scan.operands.len() as u32, ..self.header };
        let pieces = scan.operands.chunks(MANY_OPERANDS);
        for (index, piece) in pieces.chain((scan.is_captured && header.total == 0).then_some(&[][..])).enumerate() {
            let header = Header { first: (index * MANY_OPERANDS) as u32, count: piece.len() as u32, ..header };
            // SAFETY: each kernel's parameter has room for that many operands.
            unsafe {
                if piece.len() <= FEW_OPERANDS {
                    self.launch::<FEW_OPERANDS>(&self.small, header, piece, scan)
                } else {
                    self.launch::<MANY_OPERANDS>(&self.large, header, piece, scan)
                }
            }?;
        }
        Ok(())
    }

    /// Keeps the scans in graphs away from `memory`, which is about to be released: now, or in the order of `stream`.
    pub fn withdraw(&self, memory: &Range<u64>, stream: Option<u64>) -> CallResult {
        let overlaps = |other: &Range<u64>, _: &mut u32| other.start < memory.end && memory.start < other.end;
        let flags: Vec<u32> =
            with_brief_lock(&self.flags, |flags| flags.by_memory.extract_if(overlaps).map(|(_, flag)| flag).collect());
        if flags.is_empty() {
            return Ok(());
        }
        let cuda = &self.driver.device_api;
        let set =
            |flag: &u32| cuda.fill(self.header.is_freed + u64::from(*flag), 1, 1, stream.unwrap_or(self.own_stream));
        let set_all = || {
            flags.iter().try_for_each(set)?;
            if stream.is_none() { cuda.wait_for_stream(self.own_stream) } else { Ok(()) }
        };
        cuda.in_context(self.context, || cuda.in_relaxed_capture_mode(set_all))
    }

    /// Queues the scan of arrays that the program keeps until it has run. The scanner's context must be the current one.
    pub fn queue_arrays(&self, number: u64, arrays: &[ScannedArray], stream: u64) -> CallResult {
        self.queue(&Prepared { number, stream, is_captured: false, operands: self.operands_of(arrays) })
    }

    /// Gives `apply` the description of a graph's node that scans at most `MANY_OPERANDS` such arrays.
    pub fn as_node<T>(&self, number: u64, arrays: &[ScannedArray], apply: impl FnOnce(&[u64; 9]) -> T) -> T {
        let operands = self.operands_of(arrays);
        let header = Header { number, count: operands.len() as u32, total: operands.len() as u32, ..self.header };
        let (parameter, blocks) = self.parameter::<MANY_OPERANDS>(header, &operands, true);
        // The small kernel's parameter is the start of the large one's.
        let kernel = if operands.len() <= FEW_OPERANDS { &self.small } else { &self.large };
        apply(&kernel.as_node(blocks, THREADS, &[std::ptr::from_ref(&parameter).addr()]))
    }

    /// A byte of our own stands in if no array is scanned, so that the scan has a place in the order of the digests.
    fn operands_of(&self, arrays: &[ScannedArray]) -> SmallVec<[DeviceOperand; FEW_OPERANDS]> {
        let scanned = arrays.iter().map(|array| array.operand).filter(|operand| operand.is_scanned);
        let mut operands = SmallVec::from_iter(scanned.take(MANY_OPERANDS).map(|operand| DeviceOperand {
            address: operand.address,
            bytes: operand.bytes,
            end_block: 0,
            format_and_flag: format_of(operand.element),
        }));
        if operands.is_empty() {
            operands.push(DeviceOperand { address: self.header.is_freed, bytes: 1, ..DeviceOperand::default() });
        }
        operands
    }

    /// The parameter of a scan's kernel, and its number of blocks.
    #[inline]
    fn parameter<const N: usize>(
        &self,
        header: Header,
        given: &[DeviceOperand],
        is_in_graph: bool,
    ) -> (Parameter<N>, u32) {
        let (mut parameter, mut blocks) = (Parameter { header, operands: [DeviceOperand::default(); N] }, 0);
        for (slot, operand) in parameter.operands.iter_mut().zip(given) {
            blocks += operand.bytes.div_ceil(BLOCK_BYTES).clamp(1, MAX_BLOCKS) as u32;
            *slot = DeviceOperand { end_block: blocks, ..*operand };
        }
        if blocks > header.count {
            let first = self.taken[usize::from(is_in_graph)].fetch_add(header.count.into(), Relaxed) % ACCUMULATORS;
            let pool = u64::from(is_in_graph) * (ACCUMULATORS + MANY_OPERANDS as u64);
            parameter.header.accumulators += (pool + first) * ACCUMULATOR_BYTES;
        }
        (parameter, blocks.max(1))
    }

    /// # Safety
    /// The kernel's parameter must be a `Parameter<N>`.
    unsafe fn launch<const N: usize>(
        &self,
        kernel: &OwnKernel,
        header: Header,
        given: &[DeviceOperand],
        scan: &Prepared,
    ) -> CallResult {
        let (parameter, blocks) = self.parameter::<N>(header, given, scan.is_captured);
        // SAFETY: the caller's promise.
        unsafe { kernel.launch(&self.driver.device_api, blocks, THREADS, scan.stream, &parameter) }
    }
}

impl Flags {
    fn of(&mut self, memory: Range<u64>) -> Option<u32> {
        if let Some(flag) = self.by_memory.get(&memory) {
            return Some(*flag);
        }
        self.last = Some(self.last + 1).filter(|next| *next < FLAGS)?;
        self.by_memory.insert(memory, self.last);
        Some(self.last)
    }
}
