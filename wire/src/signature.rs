//! Reads the types of a kernel's parameters from its mangled name.

use crate::tensor::ElementType::{self, *};
use crate::tensor_layouts::is_writable_view;
use std::fmt;

/// A mangled name refers back to its own parts, so a few hundred bytes can stand for terabytes of text.
const MAX_DEMANGLED_BYTES: usize = 1 << 20;
const INTEGERS: [&str; 2] = ["unsigned long long", "unsigned long"];
const NUMBERS: [&str; 16] = [
    "bool",
    "short",
    "unsigned short",
    "int",
    "unsigned int",
    "long",
    "unsigned long",
    "long long",
    "unsigned long long",
    "float",
    "double",
    "long double",
    "__int128",
    "unsigned __int128",
    "__half",
    "__nv_bfloat16",
];
const BYTES: [&str; 4] = ["void", "char", "signed char", "unsigned char"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointee {
    /// Numbers, such as `float` or `int`.
    Plain,
    /// `void` or bytes, which may be anything.
    Untyped,
    /// Structs or pointers.
    Structured,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A pointer or a reference.
    Pointer {
        to: Pointee,
        writable: bool,
    },
    /// A struct that is known to begin with the address of a tensor's data.
    TensorView {
        writable: bool,
    },
    /// A 64-bit unsigned integer, which is also what texture and surface objects mangle as.
    Integer,
    /// Any other number, or a pointer to a function or a member.
    Value,
    Class,
}

/// A parameter's type, as C++ spells it.
pub struct Type(String);

/// A string that refuses to grow past [`MAX_DEMANGLED_BYTES`].
#[derive(Default)]
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.0.len() + piece.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(piece)
    }
}

/// The function with its parameters, such as `scale(float*, int)`.
fn demangle(name: &str) -> Option<String> {
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?;
    let mut text = BoundedText::default();
    symbol.structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new().no_return_type()).ok()?;
    Some(text.0)
}

/// The type of each parameter, or `None` if `name` is not mangled or is far too long when demangled.
pub fn parameter_types(name: &str) -> Option<Vec<Type>> {
    let text = demangle(name)?;
    // The function's own name may have brackets too, so the list is read from its end.
    let inner = text.strip_suffix(')')?;
    let (mut depth, mut end, mut types) = (0, inner.len(), Vec::new());
    for (at, c) in inner.char_indices().rev() {
        match c {
            ',' | '(' if depth == 0 => {
                types.push(Type(inner[at + 1..end].trim().to_owned()));
                end = at;
                if c == '(' {
                    types.reverse();
                    return Some(types);
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Whether a kernel's mangled name shows that it has no parameters.
pub fn takes_nothing(name: &str) -> bool {
    name.ends_with('v') && parameter_types(name).is_some_and(|types| matches!(&types[..], [only] if only.0.is_empty()))
}

/// The arrays of a kernel that numba has compiled: the parameter with each one's data, and its type if that is a number.
/// `None` if `name` is not numba's, or does not account for `parameters` of them.
pub fn numba_arrays(name: &str, parameters: usize) -> Option<Vec<(usize, Option<ElementType>)>> {
    /// An array is passed as two handles, two sizes and its data, and then a length and a stride for each dimension.
    const DATA: usize = 4;
    fn identifier<'a>(rest: &mut &'a str) -> Option<&'a str> {
        let (length, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (identifier, after) = after.split_at_checked(length.parse().ok()?)?;
        *rest = after;
        Some(identifier)
    }
    fn number(rest: &mut &str) -> Option<Option<ElementType>> {
        let codes =
            [("d", Float64), ("f", Float32), ("Dh", Float16), ("x", Int64), ("i", Int32), ("s", Int16), ("a", Int8)];
        let unsigned = [("y", UInt64), ("j", UInt32), ("t", UInt16), ("h", UInt8), ("b", Bool)];
        let complex = [("9complex64", Complex64), ("10complex128", Complex128)];
        let Some((code, element)) =
            codes.into_iter().chain(unsigned).chain(complex).find(|(code, _)| rest.starts_with(code))
        else {
            return identifier(rest).map(|_| None);
        };
        *rest = &rest[code.len()..];
        Some(Some(element))
    }
    let mut rest = name.strip_prefix("_ZN").filter(|_| name.contains("5ArrayI"))?;
    while !rest.starts_with('E') {
        rest = rest.strip_prefix('B').unwrap_or(rest);
        identifier(&mut rest)?;
    }
    let (mut rest, mut arrays, mut count) = (&rest[1..], Vec::new(), 0);
    while !rest.is_empty() {
        let Some(array) = rest.strip_prefix("5ArrayI") else {
            count += number(&mut rest).map(|_| 1)?;
            continue;
        };
        rest = array;
        arrays.push((count + DATA, number(&mut rest)?));
        let (dimensions, options) = rest.strip_prefix("Li")?.split_once('E')?;
        count += DATA + 1 + 2 * usize::from(dimensions.parse::<u8>().ok()?);
        rest = options.split_once("alignedE")?.1;
    }
    (count == parameters).then_some(arrays)
}

fn element_named(name: &str) -> Option<ElementType> {
    let complex = ["thrust::", "cuda::std::", "std::", "c10::"].iter().any(|space| name.starts_with(space));
    if let Some((_, part)) = name.split_once("::complex<").filter(|(space, _)| complex && !space.contains('<')) {
        let part = element_named(part.strip_suffix('>')?)?;
        return [Complex128, Complex64, Complex32].into_iter().find(|whole| whole.part() == part);
    }
    Some(match name {
        "double" | "double2" | "double3" | "double4" | "double4_16a" | "double4_32a" => Float64,
        "float" | "float2" | "float3" | "float4" => Float32,
        "__half" | "__half2" | "c10::Half" | "cutlass::half_t" => Float16,
        "__nv_bfloat16" | "__nv_bfloat162" | "c10::BFloat16" | "cutlass::bfloat16_t" => BFloat16,
        "__nv_fp8_e4m3" | "c10::Float8_e4m3fn" => Float8E4M3,
        "__nv_fp8_e5m2" | "c10::Float8_e5m2" => Float8E5M2,
        "__nv_fp8_e8m0" => Float8E8M0,
        "c10::Float8_e4m3fnuz" => Float8E4M3Fnuz,
        "c10::Float8_e5m2fnuz" => Float8E5M2Fnuz,
        "long" | "long long" => Int64,
        "int" | "int2" | "int3" | "int4" => Int32,
        "short" => Int16,
        "unsigned long" | "unsigned long long" => UInt64,
        "unsigned int" | "uint2" | "uint3" | "uint4" => UInt32,
        "unsigned short" => UInt16,
        "bool" => Bool,
        _ => return None,
    })
}

/// The type without the qualifiers after it, and whether `const` was one.
fn unqualified(mut text: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((bare, qualifier @ ("const" | "volatile" | "restrict"))) = text.rsplit_once(' ') {
        is_const |= qualifier == "const";
        text = bare;
    }
    (text, is_const)
}

impl Type {
    pub fn is_reference(&self) -> bool {
        unqualified(&self.0).0.ends_with('&')
    }

    /// The name of the type, such as `unsigned int`, if it is a plain number.
    pub fn number(&self) -> Option<&'static str> {
        NUMBERS.into_iter().find(|name| *name == unqualified(&self.0).0)
    }

    /// What a pointer to numbers, or to vectors of them, points to. Bytes may be anything, so they do not count.
    pub fn element(&self) -> Option<ElementType> {
        element_named(unqualified(unqualified(&self.0).0.strip_suffix(['*', '&'])?).0)
    }

    pub fn kind(&self) -> Kind {
        let (text, _) = unqualified(&self.0);
        match text.strip_suffix(['*', '&']).map(unqualified) {
            // A pointer to a member is an offset.
            Some((pointee, _)) if pointee.ends_with("::") => Kind::Value,
            Some((pointee, is_const)) => {
                let to = match pointee {
                    _ if NUMBERS.contains(&pointee) => Pointee::Plain,
                    _ if BYTES.contains(&pointee) => Pointee::Untyped,
                    _ => Pointee::Structured,
                };
                Kind::Pointer { to, writable: !is_const }
            }
            None if text.ends_with(']') && text.contains("(*)") => {
                Kind::Pointer { to: Pointee::Untyped, writable: true }
            }
            None if INTEGERS.contains(&text) => Kind::Integer,
            None if NUMBERS.contains(&text) || text.ends_with(')') && text.contains("(*)") => Kind::Value,
            None => is_writable_view(&self.0).map_or(Kind::Class, |writable| Kind::TensorView { writable }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_gives_the_type_of_its_numbers_but_not_of_its_bytes_or_structs() {
        let types = parameter_types("_Z4stepPfPKdP6float4P6__halfPN6thrust7complexIfEEPhP8ParticlePS_f").unwrap();
        let expected = [Float32, Float64, Float32, Float16, Complex64].map(Some);
        assert_eq!(Vec::from_iter(types.iter().map(Type::element)), [&expected[..], &[None; 4]].concat());
    }

    #[test]
    fn a_short_name_that_stands_for_a_huge_text_has_no_types() {
        // After `A` and `A<int, int>`, each parameter is an `A` of the one before it, twice.
        let name = |doublings: u32| {
            let earlier = (0..doublings).map(|at| char::from_digit(at, 36).unwrap().to_ascii_uppercase());
            format!("_Z1k1AIiiE{}", String::from_iter(earlier.map(|at| format!("S_IS{at}_S{at}_E"))))
        };
        assert_eq!(parameter_types(&name(2)).unwrap().len(), 3);
        assert!(parameter_types(&name(18)).is_none());
    }

    #[test]
    fn any_number_of_qualifiers_is_taken_off() {
        let pointer = Type(format!("float const{}* restrict", " volatile".repeat(64)));
        assert_eq!(pointer.kind(), Kind::Pointer { to: Pointee::Plain, writable: false });
    }

    #[test]
    fn numbas_arrays_are_found_only_if_they_account_for_the_parameters() {
        let name = "_ZN8__main__5scaleB2v1B6cw51cXE5ArrayIfLi2E1C7mutable7alignedEd5ArrayIxLi1E1A8readonly7alignedE";
        assert_eq!(numba_arrays(name, 17), Some(vec![(4, Some(Float32)), (14, Some(Int64))]));
        assert_eq!(numba_arrays(name, 16), None);
    }
}
