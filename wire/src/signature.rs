//! Reads the types of a kernel's parameters from its mangled name.

use crate::tensor_layouts::is_writable_view;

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
    /// Numbers.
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

/// The type of each parameter, or `None` if `name` is not mangled.
pub fn parameter_types(name: &str) -> Option<Vec<Type>> {
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let text = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with("_Z"))?
        .demangle_with_options(&options)
        .ok()?;
    let inner = text.strip_suffix(')')?;
    let (mut depth, mut end, mut types) = (0, inner.len(), Vec::new());
    for (at, c) in inner.char_indices().rev() {
        match c {
            ',' | '(' if depth == 0 => {
                types.insert(0, Type(inner[at + 1..end].trim().to_owned()));
                end = at;
                if c == '(' {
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

/// The type without the qualifiers after it, and whether `const` was one.
fn unqualified(text: &str) -> (&str, bool) {
    let bare = [" const", " volatile", " restrict"].iter().find_map(|qualifier| text.strip_suffix(qualifier));
    bare.map_or((text, false), |bare| (unqualified(bare).0, text.ends_with(" const") || unqualified(bare).1))
}

impl Type {
    pub fn is_reference(&self) -> bool {
        unqualified(&self.0).0.ends_with('&')
    }

    /// The name of the type, such as `unsigned int`, if it is a plain number.
    pub fn number(&self) -> Option<&'static str> {
        NUMBERS.into_iter().find(|name| *name == unqualified(&self.0).0)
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
