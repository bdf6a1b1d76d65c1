//! Reads the pointers out of a launch's parameters.

use super::access::{Access, AccessRole, Work};
use super::doubt::{Doubt, Doubts};
use super::signature::{self, Meaning, Word};
use crate::event::{Author, Content, KernelId, StackId};
use crate::model::calls::{Call, CallEnv};
use crate::model::objects::{Class, Object, ObjectId, Objects};
use cutrace_wire::api::{Memory, Role};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// No allocation lies outside this, on either processor.
const DEVICE_ADDRESSES: std::ops::Range<u64> = 1 << 24..1 << 48;
const USUAL_POINTERS: usize = 8;

/// A word of a kernel's parameters that may refer to something.
struct Candidate {
    word: Word,
    has_held_pointer: bool,
}

/// What is known of each kernel's parameters.
#[derive(Default)]
pub struct Kernels {
    candidates: FxHashMap<KernelId, Vec<Candidate>>,
    /// Whether each kernel, as launched from each stack, is a framework's own.
    is_frameworks: FxHashMap<(KernelId, Option<StackId>), bool>,
    /// The driver has described some kernel's parameters. Those before CUDA 12.4 cannot, though 12.3 gives names.
    has_seen_parameters: bool,
}

impl Kernels {
    /// The work of a launch in `context`, or `None` if the call has no kernel parameters.
    ///
    /// `expose` is told of each object whose address the kernel gets, even as an integer. It answers whether no earlier work
    /// has had that object.
    pub fn launch(
        &mut self,
        call: &Call,
        context: u64,
        objects: &Objects,
        env: &CallEnv<'_>,
        mut expose: impl FnMut(ObjectId) -> bool,
    ) -> Option<Work> {
        let (kernel, bytes) = call.parameters()?;
        let definition = env.catalog.kernel(kernel);
        self.has_seen_parameters |= definition.is_some_and(|it| !it.parameters.is_empty());
        let has_unknown_arguments = definition
            .is_none_or(|it| it.name.is_empty() || !self.has_seen_parameters && !signature::takes_nothing(it))
            || bytes.is_empty() && !call.api.has(Role::Params);
        let candidates = self.candidates.entry(kernel).or_insert_with(|| {
            let words = definition.map(|it| signature::words(it, env.catalog.kernel_types(kernel)));
            words.into_iter().flatten().map(|word| Candidate { word, has_held_pointer: false }).collect()
        });
        let (host_words, by_library) = (call.host_words(), env.by_library());
        // A framework makes sure that its operands are alive and on the device. Any other address in its structs is padding,
        // left over from the stack or from earlier calls.
        let has_padding = *self.is_frameworks.entry((kernel, env.site.stack)).or_insert_with(|| {
            env.catalog.framework(env.site.stack).is_some()
                && env.catalog.kernel_author(Some(kernel), env.site.stack) == Author::Library
        });
        let mut accesses = Vec::with_capacity(candidates.len().min(USUAL_POINTERS));
        let mut fresh = SmallVec::<[ObjectId; 4]>::new();
        for candidate in candidates {
            let word = candidate.word;
            let Some(value) = bytes.get(word.offset as usize..).and_then(<[u8]>::first_chunk) else { continue };
            let address = u64::from_le_bytes(*value);
            let is_pointer = matches!(word.meaning, Meaning::Known(Content::Pointer { .. }));
            if address == 0 && !is_pointer {
                continue;
            }
            let object = find(word, address, context, objects).filter(|object| object.created_seq < call.seq);
            if has_padding && word.meaning == Meaning::Known(Content::Unknown) && !object.is_some_and(Object::is_alive)
            {
                continue;
            }
            fresh.extend(object.map(|object| object.id).filter(|id| expose(*id)));
            let Some(doubts) = candidate.doubts(object, by_library) else { continue };
            // The end of a registered range is an address in ordinary host memory.
            let is_host = host_words.checked_shr(word.offset / 8).unwrap_or(0) & 1 == 1
                && !objects.at(Memory::Registered, address.wrapping_sub(1)).is_some_and(Object::is_alive);
            if object.is_some() || is_host || is_pointer || matches!(word.meaning, Meaning::Tensor { .. }) {
                let object = object.map(|object| object.id);
                let is_first = object.is_some_and(|id| fresh.contains(&id));
                accesses.push(Access { address, object, role: AccessRole::Argument(word), doubts, is_host, is_first });
            }
        }
        accesses.extend(env.operands.iter().map(|operand| Access {
            address: operand.address,
            object: objects.memory(operand.address).map(|object| object.id).inspect(|id| _ = expose(*id)),
            role: AccessRole::Operand { is_written: operand.is_written },
            doubts: Doubts::NONE,
            is_host: false,
            is_first: operand.is_first,
        }));
        Some(Work {
            site: env.site,
            kernel: Some(kernel),
            shape: shape(call),
            parameters: bytes.clone(),
            accesses,
            has_unknown_arguments,
        })
    }
}

impl Candidate {
    /// What speaks against this word being a reference that the kernel uses, or `None` if it is just a number.
    #[inline(always)]
    fn doubts(&mut self, object: Option<&Object>, by_library: bool) -> Option<Doubts> {
        let live = object.filter(|object| object.is_alive());
        let is_block = object.is_some_and(|object| object.block.is_some());
        let doubt = match self.word.meaning {
            Meaning::Integer if live.is_some_and(|object| matches!(object.class, Class::Handle(_))) => {
                Doubt::IntegerParameter
            }
            Meaning::Integer => return None,
            _ if by_library => Doubt::LibraryKernel,
            Meaning::Untyped | Meaning::UntypedStructStart if is_block => Doubt::UntypedBlockAddress,
            Meaning::Known(Content::Unknown) | Meaning::UntypedStructStart => Doubt::UnknownLayout,
            Meaning::Known(_) | Meaning::Tensor { .. } => return Some(Doubts::NONE),
            Meaning::Untyped => {
                self.has_held_pointer |= live.is_some();
                if self.has_held_pointer { Doubt::UntypedParameter } else { Doubt::NeverHeldPointer }
            }
        };
        Some(Doubts::NONE.with(doubt))
    }
}

#[inline(always)]
fn find(word: Word, value: u64, context: u64, objects: &Objects) -> Option<&Object> {
    let memory = || if DEVICE_ADDRESSES.contains(&value) { objects.memory(value) } else { None };
    match word.meaning {
        Meaning::Integer | Meaning::Known(Content::Texture) => {
            // A program may also keep a pointer in an integer.
            objects.texture_or_surface(value, context).or_else(memory)
        }
        _ => memory(),
    }
}

fn shape(call: &Call) -> [[u32; 3]; 2] {
    call.field_index
        .shape
        .map(|axes| axes.map(|at| at.and_then(|at| call.values.get(at)).map_or(1, |size| *size as u32)))
}
