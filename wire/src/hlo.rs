//! Reads HLO, the text in which XLA describes each thunk: one step of a compiled function.

use crate::tensor::{ElementType, Shape, TensorType};

/// The registered strings that describe a thunk, in their order in an `Operation` record.
#[derive(Clone, Copy)]
pub enum ThunkText {
    /// `XlaModule:#hlo_module=jit_loss,program_id=3#`.
    ModuleTitle,
    /// The frames that all of the module's lines were called from.
    CommonLines,
    /// `Thunk:#name=jit(loss)/div,hlo_op=loop_divide_fusion#`.
    Title,
    Lines,
    /// The thunk's own instruction.
    Hlo,
    /// The computations that the instruction calls, such as a fusion's.
    CalledHlo,
}

impl ThunkText {
    pub const COUNT: usize = Self::CalledHlo as usize + 1;
}

/// What one buffer holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Array {
    pub bytes: u64,
    /// `None` for a type that digests do not know, such as `s4`.
    pub tensor: Option<TensorType>,
}

/// `name = shape opcode(operands), attributes`.
pub struct Instruction<'a> {
    pub name: &'a str,
    pub opcode: &'a str,
    pub is_root: bool,
    shape: &'a str,
    operands: &'a str,
    attributes: &'a str,
}

/// The buffers of a thunk whose kernel takes nothing else.
#[derive(Debug, PartialEq)]
pub struct Arguments {
    /// XLA cuts a text off after 64 KiB, so the last operands of a large fusion may have no shape.
    pub operands: Vec<Option<Array>>,
    pub results: Vec<Array>,
}

/// Splits `text` at the first `separator` that is outside all brackets.
fn split_outside(text: &str, separator: u8) -> Option<(&str, &str)> {
    let mut depth = 0;
    let at = text.bytes().position(|byte| {
        let is_found = byte == separator && depth == 0;
        depth += i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte));
        is_found
    })?;
    Some((&text[..at], &text[at + 1..]))
}

/// The items of a list, without the comments that number every fifth.
fn items(mut list: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let item;
        (item, list) = split_outside(list, b',').unwrap_or((list, ""));
        item.rsplit("*/").next().map(str::trim).filter(|item| !item.is_empty())
    })
}

fn element_named(name: &str) -> Option<ElementType> {
    use ElementType::*;
    Some(match name {
        "f64" => Float64,
        "f32" => Float32,
        "f16" => Float16,
        "bf16" => BFloat16,
        "f8e4m3fn" => Float8E4M3,
        "f8e4m3fnuz" => Float8E4M3Fnuz,
        "f8e5m2" => Float8E5M2,
        "f8e5m2fnuz" => Float8E5M2Fnuz,
        "f8e8m0fnu" => Float8E8M0,
        "c128" => Complex128,
        "c64" => Complex64,
        "s64" => Int64,
        "s32" => Int32,
        "s16" => Int16,
        "s8" => Int8,
        "u64" => UInt64,
        "u32" => UInt32,
        "u16" => UInt16,
        "u8" => UInt8,
        "pred" => Bool,
        _ => return None,
    })
}

/// Reads `f32[64,128]{1,0}`.
fn array(shape: &str) -> Option<Array> {
    let (name, rest) = shape.split_once('[')?;
    let (lengths, layout) = rest.split_once(']')?;
    let lengths: Vec<u64> = items(lengths).map(|length| length.parse().ok()).collect::<Option<_>>()?;
    let element = element_named(name);
    let packed_bits = layout.split_once("E(").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    let is_narrow =
        || ["s1", "u1", "s2", "u2", "s4", "u4"].contains(&name) || name.starts_with("f8e") || name.starts_with("f4e");
    let bits = packed_bits.or(element.map(|element| 8 * element.bytes())).or_else(|| is_narrow().then_some(8))?;
    let bytes = lengths.iter().try_fold(bits, |product, length| product.checked_mul(*length))?.div_ceil(8);
    let element = element.filter(|element| 8 * element.bytes() == bits);
    Some(Array { bytes, tensor: element.map(|element| TensorType { element, shape: Shape::new(lengths) }) })
}

/// The arrays in a list of shapes. Tuples may nest, and only their leaves have buffers.
fn arrays(shapes: &str) -> Option<Vec<Array>> {
    let mut rest = shapes;
    let leaves = std::iter::from_fn(|| {
        rest = &rest[rest.find(|letter: char| letter.is_ascii_lowercase())?..];
        let after_lengths = rest.find(']').map_or(rest.len(), |at| at + 1);
        let layout = rest[after_lengths..].strip_prefix('{').and_then(|layout| layout.find('}'));
        let leaf;
        (leaf, rest) = rest.split_at(after_lengths + layout.map_or(0, |at| at + 2));
        leaf.rsplit("*/").next()
    });
    leaves.filter(|leaf| *leaf != "token[]").map(array).collect()
}

/// The instructions of the first computation in `text`.
pub fn computation(text: &str) -> impl Iterator<Item = Instruction<'_>> {
    text.lines().take_while(|line| !line.starts_with('}')).filter_map(Instruction::parse)
}

impl<'a> Instruction<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let root = line.strip_prefix("ROOT ");
        let (name, rest) = root.unwrap_or(line).split_once(" = ")?;
        let (shape, rest) = split_outside(rest, b' ')?;
        let (opcode, rest) = rest.split_once('(')?;
        let (operands, attributes) = split_outside(rest, b')')?;
        Some(Self { name: name.trim_start_matches('%'), opcode, is_root: root.is_some(), shape, operands, attributes })
    }

    /// The arrays that the instruction makes. `None` if the size of one is not known.
    pub fn results(&self) -> Option<Vec<Array>> {
        arrays(self.shape)
    }

    /// The names of its operands. A constant has its value in their place, and a parameter its number.
    pub fn operands(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        items(self.operands).filter_map(|operand| Some(operand.rsplit(' ').next()?.trim_start_matches('%')))
    }

    /// The value of `name=value`, without its quotes or braces.
    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        let is_whole_name = |at: &usize| self.attributes[..*at].ends_with([' ', '{']);
        let mut starts = self.attributes.match_indices(name).map(|(at, _)| at).filter(is_whole_name);
        let value = starts.find_map(|at| self.attributes[at + name.len()..].strip_prefix('='))?;
        match value.as_bytes().first()? {
            b'"' => value[1..].split('"').next(),
            b'{' => split_outside(&value[1..], b'}').map(|(inside, _)| inside),
            _ => value.split([',', ' ', '}']).next(),
        }
    }

    /// The buffers that its kernel takes. `called` is the thunk's [`ThunkText::CalledHlo`].
    ///
    /// `None` if the kernel is a library's, or if a shape is not understood.
    pub fn arguments(&self, called: &str) -> Option<Arguments> {
        let mut operands = vec![None; self.operands().count()];
        match self.opcode {
            "fusion" if !self.attributes.contains("__cudnn") => {
                for parameter in computation(called).filter(|inner| inner.opcode == "parameter") {
                    *operands.get_mut(parameter.operands.parse::<usize>().ok()?)? = Some(array(parameter.shape)?);
                }
            }
            "custom-call" if self.attribute("custom_call_target")?.contains("triton") => {
                let shapes = arrays(self.attribute("operand_layout_constraints")?)?;
                operands = (shapes.len() == operands.len()).then(|| shapes.into_iter().map(Some).collect())?;
            }
            _ => return None,
        }
        let is_explained = !operands.contains(&None) || called.trim_end().ends_with("[truncated]");
        Some(Arguments { operands, results: self.results().filter(|_| is_explained)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(shape: &str) -> Option<Vec<(u64, bool)>> {
        let results = Instruction::parse(&format!("%x = {shape} copy(f32[2]{{0}} %y)"))?.results()?;
        Some(results.iter().map(|array| (array.bytes, array.tensor.is_some())).collect())
    }

    #[test]
    fn each_leaf_of_a_shape_has_its_size_or_none_has() {
        let nested = "(pred[], (c64[2,3]{0,1:S(5)}, token[], /*index=5*/bf16[0]{0}), s4[5]{0:E(4)}, f8e3m4[5]{0})";
        assert_eq!(sizes(nested), Some(vec![(1, true), (48, true), (0, true), (3, false), (5, false)]));
        for unknown in ["f32[<=8]{0}", "(f32[], f33[2])", "f32[4294967296,4294967296]", "f32"] {
            assert_eq!(sizes(unknown), None, "{unknown}");
        }
    }

    #[test]
    fn a_fusion_takes_its_parameters_by_number_and_then_its_results() {
        let called =
            "\nf {\n  b = s8[2]{0} parameter(1)\n  a = s8[1]{0} parameter(0)\n} // f\ng {\n  c = s8[9] parameter(2)\n}";
        let sizes_in = |called, line| {
            let Arguments { operands, results } = Instruction::parse(line)?.arguments(called)?;
            let all = operands.into_iter().chain(results.into_iter().map(Some));
            Some(Vec::from_iter(all.map(|array| array.map_or(0, |array| array.bytes))))
        };
        let (sizes, cut) =
            (|line| sizes_in(called, line), "\nf {\n  b = s8[2]{0} parameter(1)\n  a = s8[1\n[truncated]\n");
        assert_eq!(sizes("r = (s8[3]{0}, s8[4]{0}) fusion(x, y), kind=kLoop"), Some(vec![1, 2, 3, 4]));
        assert_eq!(sizes_in(cut, "r = s8[3]{0} fusion(x, y), kind=kLoop"), Some(vec![0, 2, 3]));
        assert_eq!(sizes("r = s8[3]{0} fusion(x, y, z), kind=kLoop"), None);
        assert_eq!(sizes("r = s8[3]{0} fusion(x), kind=kLoop"), None);
        assert_eq!(sizes("r = s8[3]{0} fusion(x, y), backend_config={\"kind\":\"__cudnn$fusion\"}"), None);
    }
}
