//! The structs and numbers of `device/scan.h`, which explains them.

use crate::checks::device::kernel::{Image, image};
use crate::checks::device::ring::Stamped;
use cutrace_wire::tensor::ElementType::{self, *};
use cutrace_wire::values::{Digest, Extremes};

pub static SCAN: &Image<[u8]> = image!("scan");

pub const THREADS: u32 = 256;
pub const FEW_OPERANDS: usize = 8;
pub const MANY_OPERANDS: usize = 168;
pub const REPORTS: usize = 1 << 17;
pub const FORMAT_BITS: u32 = 8;
pub const ACCUMULATOR_BYTES: u64 = 48;

const TOP_BIT: u64 = 1 << 63;

/// The type of each `Format` after `UNTYPED`.
const FORMATS: [ElementType; 17] = [
    Float64,
    Float32,
    Float16,
    BFloat16,
    Float8E4M3,
    Float8E4M3Fnuz,
    Float8E5M2,
    Float8E5M2Fnuz,
    Float8E8M0,
    Int64,
    Int32,
    Int16,
    Int8,
    UInt64,
    UInt32,
    UInt16,
    UInt8,
];

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Report {
    pub scan: u64,
    hash: u64,
    nans: u64,
    infinities: u64,
    least: u64,
    greatest: u64,
    pub index: u32,
    pub count: u32,
    format: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DeviceOperand {
    pub address: u64,
    pub bytes: u64,
    pub end_block: u32,
    pub format_and_flag: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub reports: u64,
    pub reported: u64,
    pub accumulators: u64,
    pub is_freed: u64,
    pub number: u64,
    pub first: u32,
    pub count: u32,
    pub total: u32,
    pub unused: u32,
}

/// A `SmallScan` or a `LargeScan`.
#[repr(C)]
pub struct Parameter<const N: usize> {
    pub header: Header,
    pub operands: [DeviceOperand; N],
}

const _: () = assert!(size_of::<Stamped<Report>>() == 64 && size_of::<Parameter<MANY_OPERANDS>>() == 4088);

pub fn format_of(element: Option<ElementType>) -> u32 {
    let part = element.map(|element| if element == Bool { UInt8 } else { element.part() });
    FORMATS.iter().position(|format| Some(*format) == part).map_or(0, |at| at as u32 + 1)
}

impl Report {
    pub fn digest(&self) -> Digest {
        let (least, greatest) = ((!self.least ^ TOP_BIT) as i64, (self.greatest ^ TOP_BIT) as i64);
        let element = FORMATS.get((self.format as usize).wrapping_sub(1)).filter(|_| least <= greatest);
        let extremes = element
            .map(|element| Extremes { least: value_of(least, *element), greatest: value_of(greatest, *element) });
        Digest { hash: self.hash, nans: self.nans, infinities: self.infinities, extremes }
    }
}

/// The finite value that has this key.
fn value_of(key: i64, element: ElementType) -> f64 {
    let (magnitude, sign) = if key < 0 { (!key as u64, -1.0) } else { (key as u64, 1.0) };
    let float = |fraction_bits: i32, bias: i32| {
        let (exponent, fraction) = ((magnitude >> fraction_bits) as i32, magnitude % (1 << fraction_bits));
        let significand = fraction + (u64::from(exponent > 0) << fraction_bits);
        sign * significand as f64 * 2f64.powi(exponent.max(1) - bias - fraction_bits)
    };
    let unsigned = (key as u64).wrapping_add(1 << (8 * element.bytes() - 1));
    match element {
        Float64 => sign * f64::from_bits(magnitude),
        Float32 => float(23, 127),
        Float16 => float(10, 15),
        BFloat16 => float(7, 127),
        Float8E4M3 => float(3, 7),
        Float8E4M3Fnuz => float(3, 8),
        Float8E5M2 => float(2, 15),
        Float8E5M2Fnuz => float(2, 16),
        Float8E8M0 => 2f64.powi(unsigned as i32 - 127),
        UInt64 | UInt32 | UInt16 | UInt8 => unsigned as f64,
        _ => key as f64,
    }
}
