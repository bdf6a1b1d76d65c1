//! The operands of each library routine, and the shape that its arguments give each one.

use super::need::Sizes;
use crate::model::observations::Need;
use cutrace_wire::api::Routine;

const CUBLASLT_ORDER_COL: u64 = 0;
const CUSPARSE_ORDER_COL: u64 = 1;

pub struct Operand {
    /// Its pointer argument or member. A routine's functions may lack some of its operands.
    pub pointer: &'static str,
    /// The descriptor argument that has its sizes, and for cuSPARSE its pointer.
    pub descriptor: Option<&'static str>,
    pub need: fn(&Sizes<'_>) -> Option<Need>,
}

macro_rules! operands {
    ($($pointer:ident $(in $descriptor:ident)?: $need:expr),* $(,)?) => {
        &[$(Operand { pointer: stringify!($pointer), descriptor: operands!(@ $($descriptor)?), need: $need }),*]
    };
    (@ $descriptor:ident) => { Some(stringify!($descriptor)) };
    (@) => { None };
}

/// `v.either(flag, a, b)` is `a` for no transposition and for the left side, and otherwise `b`.
#[rustfmt::skip]
pub fn of(routine: Routine) -> &'static [Operand] {
    match routine {
        Routine::Vectors | Routine::OneVector => operands![x: |v| v.vector("n"), y: |v| v.vector("n")],
        Routine::Gemv => operands![
            A: |v| v.matrix("m", "n"),
            x: |v| v.vector(v.either("trans", "n", "m")),
            y: |v| v.vector(v.either("trans", "m", "n")),
        ],
        Routine::Gbmv => operands![
            A: |v| v.band(&["kl", "ku"]),
            x: |v| v.vector(v.either("trans", "n", "m")),
            y: |v| v.vector(v.either("trans", "m", "n")),
        ],
        Routine::Square => operands![A: |v| v.matrix("n", "n"), x: |v| v.vector("n"), y: |v| v.vector("n")],
        Routine::Banded => operands![A: |v| v.band(&["k"]), x: |v| v.vector("n"), y: |v| v.vector("n")],
        Routine::Packed => operands![A: |v| v.triangle("n"), x: |v| v.vector("n"), y: |v| v.vector("n")],
        Routine::Ger => operands![x: |v| v.vector("m"), y: |v| v.vector("n"), A: |v| v.matrix("m", "n")],
        Routine::Gemm => operands![
            A: |v| v.turned("transa", "m", "k"),
            B: |v| v.turned("transb", "k", "n"),
            C: |v| v.matrix("m", "n"),
        ],
        Routine::RankUpdate => operands![
            A: |v| v.turned("trans", "n", "k"),
            B: |v| v.turned("trans", "n", "k"),
            C: |v| v.matrix("n", "n"),
        ],
        Routine::Sided | Routine::Triangular => operands![
            A: |v| v.matrix(v.either("side", "m", "n"), v.either("side", "m", "n")),
            B: |v| v.matrix("m", "n"),
            C: |v| v.matrix("m", "n"),
        ],
        Routine::Geam => operands![
            A: |v| v.turned("transa", "m", "n"),
            B: |v| v.turned("transb", "m", "n"),
            C: |v| v.matrix("m", "n"),
        ],
        Routine::Dgmm => operands![A: |v| v.matrix("m", "n"), x: |v| v.vector(v.either("side", "m", "n")), C: |v| v.matrix("m", "n")],
        Routine::PointerArrays => operands![
            A: |v| v.pointers(), B: |v| v.pointers(), C: |v| v.pointers(), x: |v| v.pointers(), y: |v| v.pointers(),
        ],
        Routine::LtMatmul => operands![
            A in ALayout: |v| v.laid_out(CUBLASLT_ORDER_COL),
            B in BLayout: |v| v.laid_out(CUBLASLT_ORDER_COL),
            C in CLayout: |v| v.laid_out(CUBLASLT_ORDER_COL),
            D in DLayout: |v| v.laid_out(CUBLASLT_ORDER_COL),
            workspace: |v| v.raw("workspaceSize"),
        ],
        Routine::SpMV => operands![
            rowOffsets in A: |v| v.offsets("rows"),
            colOffsets in A: |v| v.offsets("cols"),
            rowIndices in A: |v| v.indices(),
            colIndices in A: |v| v.indices(),
            values in A: |v| v.entries(),
            values in x: |v| v.vector("size"),
            values in y: |v| v.vector("size"),
        ],
        Routine::SpMM => operands![
            rowOffsets in A: |v| v.offsets("rows"),
            colOffsets in A: |v| v.offsets("cols"),
            rowIndices in A: |v| v.indices(),
            colIndices in A: |v| v.indices(),
            values in A: |v| v.entries(),
            values in B: |v| v.laid_out(CUSPARSE_ORDER_COL),
            values in C: |v| v.laid_out(CUSPARSE_ORDER_COL),
        ],
        Routine::Csrmv => operands![
            rowOffsets: |v| v.offsets("rows"),
            colIndices: |v| v.indices(),
            values: |v| v.entries(),
            x: |v| v.vector(v.either("trans", "cols", "rows")),
            y: |v| v.vector(v.either("trans", "rows", "cols")),
        ],
    }
}
