//! The few instructions that the shim reads or writes.

pub const BYTES: usize = 4;
/// A direct branch reaches less than this far, in either direction.
pub const BRANCH_REACH: usize = 128 << 20;

const BRANCH: u32 = 0x1400_0000;
const LOAD_LITERAL: u32 = 0x5800_0000;
/// `br x16`.
pub const JUMP_TO_X16: u32 = 0xd61f_0200;

/// How an instruction depends on its own address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relative {
    No,
    Jump(usize),
    Call(usize),
    /// A jump that depends on a condition. `bits` are those of the instruction that hold the distance.
    Conditional {
        target: usize,
        bits: u32,
    },
    /// It puts an address into a register.
    Address {
        value: usize,
        register: u32,
    },
    /// It reads memory near itself.
    Literal,
}

/// The signed number in `count` bits of `instruction`, from bit `first` on.
fn signed(instruction: u32, first: u32, count: u32) -> isize {
    ((instruction << (32 - first - count)) as i32 >> (32 - count)) as isize
}

impl Relative {
    pub fn of(instruction: u32, address: usize) -> Self {
        let is = |mask: u32, bits: u32| instruction & mask == bits;
        let target = |first, count| address.wrapping_add_signed(signed(instruction, first, count) * BYTES as isize);
        let conditional = |count| Self::Conditional { target: target(5, count), bits: ((1 << count) - 1) << 5 };
        let (distance, register) =
            (signed(instruction, 5, 19) << 2 | (instruction >> 29 & 3) as isize, instruction & 31);
        match () {
            // `b` and `bl`.
            () if is(0xfc00_0000, BRANCH) => Self::Jump(target(0, 26)),
            () if is(0xfc00_0000, 0x9400_0000) => Self::Call(target(0, 26)),
            // `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`; the comparing branches of Armv9.6.
            () if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => conditional(19),
            () if is(0x7e00_0000, 0x3600_0000) => conditional(14),
            () if is(0x7e00_0000, 0x7400_0000) => conditional(9),
            // `adr` and `adrp`, whose unit is 4 KiB whatever the size of a page.
            () if is(0x9f00_0000, 0x1000_0000) => {
                Self::Address { value: address.wrapping_add_signed(distance), register }
            }
            () if is(0x9f00_0000, 0x9000_0000) => {
                Self::Address { value: (address & !0xfff).wrapping_add_signed(distance << 12), register }
            }
            () if is(0x3b00_0000, 0x1800_0000) => Self::Literal,
            () => Self::No,
        }
    }
}

/// `b target`, at `address`. `None` if that is too far.
pub fn jump(address: usize, target: usize) -> Option<u32> {
    let words = target.wrapping_sub(address) as isize / BYTES as isize;
    (address.abs_diff(target) < BRANCH_REACH).then_some(BRANCH | words as u32 & 0x03ff_ffff)
}

/// `ldr`, of the 64 bits that lie so many instructions further on.
pub fn load_literal(register: u32, instructions_ahead: u32) -> u32 {
    LOAD_LITERAL | instructions_ahead << 5 | register
}
