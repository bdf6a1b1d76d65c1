//! The types and shapes of PyTorch's tensors, from the three functions through which `libtorch_cuda.so` gives a tensor its
//! memory. No struct of PyTorch is read.
//!
//! The wrappers pass every argument on as a whole word. They have nothing to clean up, so C++ exceptions pass through them.

use super::imports::{self, CPU_LIBRARY, CUDA_LIBRARY, Wrapper};
use crate::arch::memory_result::{call_returning_in_memory, returning_in_memory};
use crate::os::modules::Module;
use crate::pools::real::Real;
use crate::pools::typing::{self, Extent};
use cutrace_wire::pool::Pool;
use cutrace_wire::tensor::ElementType;
use std::sync::atomic::AtomicUsize;

const EMPTY_NAME: &str = "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE";
const EMPTY_STRIDED_NAME: &str =
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE";
const RESIZE_NAME: &str = "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEESt8optionalINS4_12MemoryFormatEE";
/// It belongs to PyTorch's stable C interface.
const GET_TYPE_NAME: &str = "aoti_torch_get_dtype";

static EMPTY: Real = Real::new();
static EMPTY_STRIDED: Real = Real::new();
static RESIZE: Real = Real::new();
static GET_TYPE: Real = Real::new();

/// The caller holds the loader's lock.
pub fn attach(all: &[Module<'_>]) {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let Some(library) = imports::library(all, CUDA_LIBRARY).filter(|it| imports::is_new(it, &SEEN)) else { return };
    GET_TYPE.set(imports::library(all, CPU_LIBRARY).and_then(|library| library.export(GET_TYPE_NAME)).unwrap_or(0));
    let wrappers = [
        Wrapper { name: EMPTY_NAME, real: &EMPTY, function: empty as _ },
        Wrapper { name: EMPTY_STRIDED_NAME, real: &EMPTY_STRIDED, function: empty_strided as _ },
        Wrapper { name: RESIZE_NAME, real: &RESIZE, function: resize as _ },
    ];
    // SAFETY: each wrapper has the signature that its function's name gives.
    unsafe { imports::wrap(all, library, &wrappers) };
}

/// A `c10::IntArrayRef`. A negative number in it reads as one that is too large for any block.
#[derive(Clone, Copy)]
#[repr(C)]
struct Numbers {
    first: *const u64,
    count: usize,
}

impl Numbers {
    /// # Safety
    /// The numbers must stay as they are while the slice is in use.
    unsafe fn as_slice(&self) -> &[u64] {
        // SAFETY: the caller's promise. An empty array may start at null.
        if self.count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.first, self.count) } }
    }
}

/// `scalar_type` is a `c10::ScalarType`, whose numbers are in saved models and so never change. Quantized and packed types,
/// and plain bits, have no element type.
fn element_type(scalar_type: u8) -> Option<ElementType> {
    use ElementType::*;
    Some(match scalar_type {
        0 => UInt8,
        1 => Int8,
        2 => Int16,
        3 => Int32,
        4 => Int64,
        5 => Float16,
        6 => Float32,
        7 => Float64,
        8 => Complex32,
        9 => Complex64,
        10 => Complex128,
        11 => Bool,
        15 => BFloat16,
        23 => Float8E5M2,
        24 => Float8E4M3,
        25 => Float8E5M2Fnuz,
        26 => Float8E4M3Fnuz,
        27 => UInt16,
        28 => UInt32,
        29 => UInt64,
        44 => Float8E8M0,
        _ => return None,
    })
}

/// Runs `make`, and gives the block that it allocates a type.
#[inline(always)]
fn with_type(
    extent: Option<Extent>,
    scalar_type: impl FnOnce() -> Option<u8> + Copy,
    make: impl FnOnce() -> usize + Copy,
) -> usize {
    let (result, block) = typing::watch(make);
    if let Some((block, extent)) = block.zip(extent)
        && let Some(element) = scalar_type().and_then(element_type)
    {
        block.record_type(Pool::PyTorch, element, extent);
    }
    result
}

returning_in_memory! {
    /// The tensor that it returns is built at `result`.
    #[unsafe(link_section = ".text$hot")]
    unsafe extern "C-unwind" fn empty(
        result: usize,
        lengths: Numbers,
        allocator: usize,
        keys: usize,
        scalar_type: usize,
        format: usize,
    ) -> usize {
        // SAFETY: these are the caller's own arguments to that function.
        unsafe {
            let make = || call_returning_in_memory!(EMPTY.get(), result, lengths, allocator, keys, scalar_type, format);
            with_type(Extent::dense(lengths.as_slice()), || Some(scalar_type as u8), make)
        }
    }
}

returning_in_memory! {
    #[unsafe(link_section = ".text$hot")]
    unsafe extern "C-unwind" fn empty_strided(
        result: usize,
        lengths: Numbers,
        strides: Numbers,
        allocator: usize,
        keys: usize,
        scalar_type: usize,
    ) -> usize {
        // SAFETY: as in `empty`.
        unsafe {
            let make = || {
                call_returning_in_memory!(EMPTY_STRIDED.get(), result, lengths, strides, allocator, keys, scalar_type)
            };
            with_type(Extent::strided(lengths.as_slice(), strides.as_slice()), || Some(scalar_type as u8), make)
        }
    }
}

/// Many operators make their output with no elements, and resize it once they know its shape.
#[unsafe(link_section = ".text$hot")]
unsafe extern "C-unwind" fn resize(tensor: usize, lengths: Numbers, format: usize) -> usize {
    type Function = unsafe extern "C-unwind" fn(usize, Numbers, usize) -> usize;
    type GetType = unsafe extern "C-unwind" fn(usize, &mut i32) -> i32;
    // SAFETY: as in `empty`. The C interface's handle of a tensor is its address. The lengths may be the tensor's own, so
    // they are read before it changes.
    unsafe {
        let scalar_type = || {
            let mut number = -1;
            let is_known = GET_TYPE.is_found() && GET_TYPE.get::<GetType>()(tensor, &mut number) == 0;
            number.try_into().ok().filter(|_| is_known)
        };
        with_type(Extent::dense(lengths.as_slice()), scalar_type, || RESIZE.get::<Function>()(tensor, lengths, format))
    }
}
