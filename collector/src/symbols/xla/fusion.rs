//! What the instructions in a thunk can do to values.

use cutrace_wire::hlo::Instruction;
use rustc_hash::FxHashMap;

/// How likely an instruction is to be what a finding about its kernel is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// A constant, a broadcast or a change of layout.
    Moves,
    Computes,
    Reduces,
    Indexes,
    /// It could make a NaN, but its operand is known to be in its domain, or has had an epsilon added.
    Guarded,
    /// A matrix product or a library's function. It takes most of its kernel's time.
    Contracts,
    Overflows,
    /// Some finite operands are outside its domain.
    Singular,
    /// It divides by a root, as the gradient of a root or a norm does.
    DividesByRoot,
}

/// What is known of all the elements of a value.
#[derive(Clone, Copy, Default)]
struct Value {
    is_never_negative: bool,
    /// It is positive, or is meant to be.
    is_guarded: bool,
    is_constant: bool,
    is_root: bool,
    /// Some elements may be a NaN that the program wrote as a constant. `has_infinity` is the same for an infinity.
    has_nan: bool,
    has_infinity: bool,
}

pub struct Effects {
    /// The risk of each instruction, in their order.
    pub risks: Vec<Risk>,
    pub writes_nan: bool,
    pub writes_infinity: bool,
    pub decides: bool,
}

const MOVES: &str = "bitcast broadcast concatenate convert copy get-tuple-element iota pad parameter reshape reverse slice transpose tuple";
const SINGULAR: &str = "acos acosh asin atanh log-plus-one remainder tan";
const CONTRACTS: &str = "cholesky convolution custom-call dot fft ragged-dot sort triangular-solve";
const INDEXES: &str = "dynamic-slice dynamic-update-slice gather scatter";

fn is_among(opcode: &str, opcodes: &str) -> bool {
    opcodes.split(' ').any(|known| known == opcode)
}

fn constant(literal: Option<f64>) -> Value {
    let is = |test: fn(f64) -> bool| literal.is_some_and(test);
    Value {
        is_never_negative: is(|value| value >= 0.0),
        is_guarded: is(|value| value > 0.0),
        is_constant: true,
        is_root: false,
        has_nan: is(f64::is_nan),
        has_infinity: is(f64::is_infinite),
    }
}

fn evaluate(instruction: &Instruction<'_>, operands: &[Value]) -> (Value, Risk) {
    let [first, second] = [0, 1].map(|at| operands.get(at).copied().unwrap_or_default());
    let any = |test: fn(&Value) -> bool| operands.iter().any(test);
    let all = |test: fn(&Value) -> bool| operands.iter().all(test);
    let (has_nan, has_infinity) = (any(|it| it.has_nan), any(|it| it.has_infinity));
    let signed = |is_never_negative, is_guarded| Value {
        is_never_negative,
        is_guarded,
        has_nan,
        has_infinity,
        ..Value::default()
    };
    let unless = |is_safe: bool| if is_safe { Risk::Guarded } else { Risk::Singular };
    let is_square = || instruction.operands().next() == instruction.operands().nth(1);
    match instruction.opcode {
        "constant" => (constant(instruction.operands().next().and_then(|it| it.parse().ok())), Risk::Moves),
        "pad" | "concatenate" | "tuple" => (signed(false, false), Risk::Moves),
        opcode if is_among(opcode, MOVES) => (first, Risk::Moves),
        "compare" | "is-finite" => (Value::default(), Risk::Computes),
        // The start of a maximum is minus infinity, which is never its result.
        "reduce" | "reduce-window" => (Value { is_constant: false, is_root: false, ..first }, Risk::Reduces),
        "abs" => (Value { is_never_negative: true, ..first }, Risk::Computes),
        "add" => (signed(all(|it| it.is_never_negative), any(|it| it.is_guarded)), Risk::Computes),
        "maximum" => (signed(any(|it| it.is_never_negative), any(|it| it.is_guarded)), Risk::Computes),
        "multiply" => (signed(is_square() || all(|it| it.is_never_negative), all(|it| it.is_guarded)), Risk::Computes),
        "exponential" => (Value { is_never_negative: true, is_guarded: true, ..Value::default() }, Risk::Overflows),
        "exponential-minus-one" | "cosh" | "sinh" => (Value::default(), Risk::Overflows),
        "sqrt" => {
            let value = Value { is_root: true, ..signed(true, first.is_guarded) };
            (value, unless(first.is_never_negative || first.is_guarded))
        }
        "rsqrt" | "log" | "power" => (signed(false, false), unless(first.is_guarded)),
        "divide" if second.is_constant => (signed(false, false), Risk::Computes),
        "divide" if second.is_root && !second.is_guarded => (signed(false, false), Risk::DividesByRoot),
        "divide" => (signed(false, false), unless(second.is_guarded)),
        opcode if is_among(opcode, SINGULAR) => (signed(false, false), Risk::Singular),
        opcode if is_among(opcode, CONTRACTS) => (signed(false, false), Risk::Contracts),
        opcode if is_among(opcode, INDEXES) => (signed(false, false), Risk::Indexes),
        _ => (signed(false, false), Risk::Computes),
    }
}

/// Whether the results are floats and the integers that go with them, as in a sort or a maximum with indices.
fn ranks_floats(instruction: &Instruction<'_>) -> bool {
    let has = |is_floating: bool| {
        let mut results = instruction.results().into_iter().flatten().filter_map(|array| array.tensor);
        results.any(|tensor| tensor.element.is_floating() == is_floating)
    };
    let name = instruction.attribute("op_name").unwrap_or_default();
    // A stable sort has indices too, which nothing uses.
    let uses_indices = instruction.opcode == "reduce" || ["argsort", "top_k"].iter().any(|word| name.contains(word));
    uses_indices && has(true) && has(false)
}

/// `instructions` are those of a fusion, or else the thunk's own.
pub fn effects(instructions: &[Instruction<'_>]) -> Effects {
    let (mut values, mut risks, mut result) = (FxHashMap::<&str, Value>::default(), Vec::new(), Value::default());
    for instruction in instructions {
        let operands = Vec::from_iter(instruction.operands().map(|name| values.get(name).copied().unwrap_or_default()));
        let (value, risk) = evaluate(instruction, &operands);
        let first_result = instruction.results().and_then(|results| results.first()?.tensor);
        let is_exact = first_result.is_some_and(|tensor| !tensor.element.is_floating());
        risks.push(if is_exact && risk > Risk::Contracts { Risk::Computes } else { risk });
        values.insert(instruction.name, value);
        result = if instruction.is_root { value } else { result };
    }
    // JAX writes NaNs where an index is out of bounds, and where a decomposition has failed.
    let reports_failure = instructions.iter().any(|instruction| {
        let name = instruction.attribute("op_name").unwrap_or_default();
        ["gather", "_take", "cholesky", "eig", "svd"].iter().any(|word| name.contains(word))
    });
    let masks = instructions.iter().any(|instruction| instruction.opcode == "select");
    Effects {
        writes_nan: result.has_nan && !reports_failure && risks.iter().all(|risk| *risk < Risk::Singular),
        writes_infinity: result.has_infinity,
        decides: !masks && instructions.iter().any(ranks_floats),
        risks,
    }
}
