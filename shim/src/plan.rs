//! What a hook has to do for one call, worked out from the table once instead of on every call.

use crate::os::abi::Frame;
use cutrace_wire::api::{Api, Effect, Field, Kind, Layer, Role, Source};

/// A field that is just some bits of an argument word.
#[derive(Clone, Copy)]
pub struct Bits {
    word: u8,
    shift: u8,
    mask: u64,
}

impl Bits {
    #[inline]
    pub fn of(self, frame: Frame) -> u64 {
        (frame.word(self.word.into()) >> self.shift) & self.mask
    }
}

/// The fields that say which kernel a call is given, and with what.
pub struct KernelFields {
    pub handles: [usize; 2],
    pub params: Option<usize>,
    pub extra: Option<usize>,
}

pub struct Plan {
    /// All the inputs, if none of them is behind a pointer.
    pub plain_inputs: Option<Box<[Bits]>>,
    /// It has outputs, strings or lists.
    pub reads_at_exit: bool,
    pub kernel: Option<KernelFields>,
    /// After this call, a kernel's handle may come to mean another kernel.
    pub unloads_code: bool,
    /// It queues or awaits work, and neither creates nor releases anything.
    pub may_share_stamps: bool,
    /// What it does can depend on the thread's current context.
    pub needs_context: bool,
}

fn bits(field: &Field) -> Option<Bits> {
    let Source::Argument { word, shift } = field.source else { return None };
    Some(Bits { word, shift, mask: if field.role.is_narrow() { u32::MAX.into() } else { u64::MAX } })
}

impl Plan {
    pub fn new(api: &Api) -> Self {
        let first = |role| api.fields.iter().position(|field| field.role == role);
        let last = |role| api.fields.iter().rposition(|field| field.role == role);
        let unloads_code = matches!(api.effect, Effect::ResetPrimary | Effect::ReleasePrimary)
            || [Kind::Module, Kind::Library, Kind::Context].into_iter().any(|kind| api.has(Role::Destroy(kind)));
        Self {
            plain_inputs: api.fields[..api.inputs].iter().map(bits).collect(),
            reads_at_exit: api.fields.len() > api.inputs || api.has(Role::Text) || !api.lists.is_empty(),
            kernel: first(Role::Kernel).zip(last(Role::Kernel)).map(|handles| KernelFields {
                handles: handles.into(),
                params: first(Role::Params),
                extra: first(Role::Extra),
            }),
            unloads_code: unloads_code && api.layer == Layer::Driver,
            may_share_stamps: matches!(
                api.effect,
                Effect::Launch
                    | Effect::Copy
                    | Effect::Memset
                    | Effect::RecordEvent
                    | Effect::WaitEvent
                    | Effect::SyncEvent
                    | Effect::SyncStream
            ),
            needs_context: api.effect.depends_on_context(),
        }
    }
}
