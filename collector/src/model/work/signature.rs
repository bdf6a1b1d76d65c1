//! Which words of a kernel's parameters may refer to something.

use crate::event::{Content, Kernel, Parameter, Pointee, Slot};
use cutrace_wire::record::MAX_PARAMETER_BYTES;
use cutrace_wire::signature::{self, Kind, Type, parameter_types};
use cutrace_wire::tensor_layouts::tensor_slots;

/// An integer in this range may be a pointer in disguise, which differs from run to run.
pub const ADDRESS_LIKE: std::ops::Range<u64> = 1 << 44..1 << 48;
/// Only a damaged trace describes more.
const MAX_WORDS: usize = MAX_PARAMETER_BYTES / 8;
const UNKNOWN: Meaning = Meaning::Known(Content::Unknown);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Known(Content),
    /// A whole parameter of a kernel that has no types.
    Untyped,
    /// The first word of a struct that a kernel without types takes. CuPy's arrays have their address there.
    UntypedStructStart,
    /// The address of a tensor's first element, which the kernel certainly reads or writes.
    Tensor {
        is_output: bool,
    },
    /// A 64-bit integer, which is what texture and surface objects mangle as.
    Integer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Word {
    /// The offset from the start of all the parameters.
    pub offset: u32,
    pub parameter: u16,
    /// Its offset in that parameter, if the parameter is a struct.
    pub member: Option<u16>,
    pub meaning: Meaning,
}

/// The types in the kernel's name, if they are as many as the parameters that the driver lists.
fn types(kernel: &Kernel) -> Option<Vec<Type>> {
    parameter_types(&kernel.name).filter(|types| types.len() == kernel.parameters.len())
}

/// Whether the kernel's mangled name shows that it has no parameters.
pub fn takes_nothing(kernel: &Kernel) -> bool {
    signature::takes_nothing(&kernel.name)
}

/// Whether the kernel's mangled name shows this parameter to be a reference.
pub fn is_reference(kernel: &Kernel, parameter: u16) -> bool {
    let types = parameter_types(&kernel.name).unwrap_or_default();
    types.get(usize::from(parameter)).is_some_and(Type::is_reference)
}

/// The parameters that a kernel's name shows to be plain numbers, each with its position and its type.
pub struct Numbers(Vec<(usize, Parameter, &'static str)>);

impl Numbers {
    pub fn of(kernel: &Kernel) -> Self {
        let all = types(kernel).into_iter().flatten().zip(&kernel.parameters).enumerate();
        Self(all.filter_map(|(at, (declared, parameter))| Some((at, *parameter, declared.number()?))).collect())
    }

    /// Each number's position, and its value in `bytes` as text.
    pub fn values(&self, bytes: &[u8]) -> impl Iterator<Item = (usize, String)> {
        self.0.iter().filter_map(|(at, Parameter { offset, size }, name)| {
            let bytes =
                bytes.get(*offset as usize..)?.get(..*size as usize).filter(|bytes| (1..=8).contains(&bytes.len()))?;
            let (bits, unused) = (bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)), 64 - 8 * size);
            let text = match *name {
                "float" => format!("{:?}", f32::from_bits(bits as u32)),
                "double" => format!("{:?}", f64::from_bits(bits)),
                _ if ADDRESS_LIKE.contains(&bits) => "like an address".into(),
                _ if name.starts_with("__") => format!("{bits:#x}"),
                _ if name.starts_with("unsigned") => bits.to_string(),
                _ => ((bits << unused) as i64 >> unused).to_string(),
            };
            Some((*at, text))
        })
    }
}

fn pointer(to: Pointee, writable: bool) -> Meaning {
    Meaning::Known(Content::Pointer { to, writable })
}

/// The words of a kernel's parameters that may be pointers or handles. `layouts` is what debug information says of each
/// parameter.
pub fn words(kernel: &Kernel, layouts: &[Option<Vec<Slot>>]) -> Vec<Word> {
    let types = types(kernel);
    let mut words = Vec::new();
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        if words.len() >= MAX_WORDS {
            break;
        }
        let (mangled, layout) =
            (types.as_ref().map(|types| types[index].kind()), layouts.get(index).and_then(Option::as_ref));
        let is_struct = parameter.size != 8 || matches!(mangled, Some(Kind::Class | Kind::TensorView { .. }));
        let mut add = |at: u32, meaning| {
            let offset = parameter.offset.saturating_add(at);
            if at.saturating_add(8) <= parameter.size && offset.is_multiple_of(8) {
                words.push(Word { offset, parameter: index as u16, member: is_struct.then_some(at as u16), meaning });
            }
        };
        let every_word = (0..parameter.size.min(MAX_PARAMETER_BYTES as u32)).step_by(8);
        let tensors = tensor_slots(&kernel.name, index, parameter.size);
        match (mangled, layout) {
            (Some(Kind::Pointer { to, writable }), _) => add(0, pointer(to, writable)),
            (Some(Kind::Value), _) => {}
            _ if !tensors.is_empty() => {
                for at in every_word {
                    let slot = tensors.iter().find(|slot| slot.offset == at);
                    add(at, slot.map_or(UNKNOWN, |slot| Meaning::Tensor { is_output: slot.is_output }));
                }
            }
            (Some(Kind::TensorView { writable }), _) => add(0, pointer(Pointee::Plain, writable)),
            (Some(Kind::Integer), Some(slots)) if slots.is_empty() => add(0, Meaning::Integer),
            (_, Some(slots)) => slots.iter().for_each(|slot| add(slot.offset, Meaning::Known(slot.content))),
            (Some(Kind::Integer), None) => add(0, Meaning::Integer),
            (None, None) if parameter.size == 8 => add(0, Meaning::Untyped),
            (None, None) if !kernel.name.starts_with("_Z") => {
                every_word.for_each(|at| add(at, if at == 0 { Meaning::UntypedStructStart } else { UNKNOWN }));
            }
            _ => every_word.for_each(|at| add(at, UNKNOWN)),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meanings(name: &str, sizes: &[u32]) -> Vec<(u32, Meaning)> {
        let offsets =
            sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size.next_multiple_of(8))));
        let parameters = offsets.zip(sizes).map(|(offset, &size)| Parameter { offset, size }).collect();
        words(&Kernel { name: name.into(), parameters }, &[]).iter().map(|word| (word.offset, word.meaning)).collect()
    }

    #[test]
    fn a_mangled_name_tells_pointers_from_numbers_functions_and_structs() {
        // f<Pair<int, float>>(const float *, T *, long, unsigned long long, void (*)(int, int), T, int *const *)
        let found = meanings("_Z1fI4PairIifEEvPKfPT_lyPFviiES4_PKPi", &[8, 8, 8, 8, 8, 16, 8]);
        let unknown = Meaning::Known(Content::Unknown);
        assert_eq!(
            found,
            [
                (0, pointer(Pointee::Plain, false)),
                (8, pointer(Pointee::Structured, true)),
                (24, Meaning::Integer),
                (40, unknown),
                (48, unknown),
                (56, pointer(Pointee::Structured, false)),
            ]
        );
    }

    #[test]
    fn a_plain_name_or_one_that_disagrees_with_the_driver_has_no_types() {
        assert_eq!(meanings("triton_kernel", &[8, 4]), [(0, Meaning::Untyped)]);
        assert_eq!(meanings("_Z1fPf", &[8, 8]), [(0, Meaning::Untyped), (8, Meaning::Untyped)]);
    }

    #[test]
    fn a_damaged_definition_gives_no_more_words_than_a_launch_has_room_for() {
        assert_eq!(meanings("damaged", &[MAX_PARAMETER_BYTES as u32; 100]).len(), MAX_WORDS);
    }
}
