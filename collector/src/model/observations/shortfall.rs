//! An operand of a library's operation that needs more bytes than its allocation has.

use crate::model::objects::Object;
use crate::model::site::CallSite;
use crate::text::{counted, number};
use std::fmt;

#[derive(Clone, Debug)]
pub struct Shortfall {
    /// Such as `A` or `row offsets`.
    pub operand: String,
    pub need: Need,
    /// From the pointer to the end of its allocation.
    pub available: u64,
    pub offset: u64,
    pub object: Object,
    /// The call that put its pointer or its sizes in a descriptor.
    pub described: Option<CallSite>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Vector { length: u64, step: u64 },
    Matrix { rows: u64, cols: u64, leading: u64 },
    Count(u64, &'static str),
}

/// How many bytes an operand needs, and what for.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub bytes: u64,
    pub shape: Shape,
    pub batches: u64,
}

/// What the bytes are for.
impl fmt::Display for Need {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.batches > 1 {
            write!(out, "{} of ", counted(self.batches, "batch"))?;
        }
        match self.shape {
            Shape::Count(count, noun) => out.write_str(&counted(count, noun)),
            Shape::Vector { length, step: 1 } => out.write_str(&counted(length, "element")),
            Shape::Vector { length, step } => {
                write!(out, "{} with increment {}", counted(length, "element"), number(step))
            }
            Shape::Matrix { rows, cols, leading } => {
                write!(out, "{} x {} with leading dimension {}", number(rows), number(cols), number(leading))
            }
        }
    }
}
