//! What a hook has to do for one call, worked out from the table once.
//!
//! A launch or a copy runs enough driver code to empty the first-level caches, so each cache line that a hook touches
//! costs about as much as fifty instructions. A plan therefore repeats what the hook needs of its `Api`, inline.

use crate::arch::abi;
use cutrace_wire::api::Effect::{
    Copy, DestroyHandle, Init, Launch, Lookup, Memset, RecordEvent, RegisterVariable, ReleasePrimary, ResetPrimary,
    SyncEvent, SyncStream, TakeProfiler, UnregisterFile, WaitEvent,
};
use cutrace_wire::api::{Api, ApiId, Effect, Field, Kind, Layer, Memory, Role, Source, Space};
use cutrace_wire::record::{Header, Tag};

/// Calls that queue or await work, and neither create nor release anything.
const WORK: [Effect; 7] = [Launch, Copy, Memset, RecordEvent, WaitEvent, SyncEvent, SyncStream];
const MAX_PLAIN_INPUTS: usize = 20;

/// A field that is a whole argument word, or one half of it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub struct ArgumentField {
    /// As [`abi::position`] gives it.
    pub position: u8,
    shift: u8,
    /// All ones for a whole word.
    upper_half: i8,
}

/// The fields that say which kernel a call is given, and with what.
pub struct KernelFields {
    pub handles: [u8; 2],
    pub params: Option<u8>,
    pub extra: Option<u8>,
    pub stream: Option<u8>,
    pub grid_x: Option<u8>,
    /// The handle and the parameters, if each is just an argument and the call has no other results.
    pub plain: Option<[ArgumentField; 2]>,
}

/// When the thread's current context has to be asked for.
pub enum ContextNeed {
    Never,
    ForDefaultStream(ArgumentField),
    Always,
}

/// What every call reads comes first.
#[repr(C)]
pub struct Plan {
    /// Of its entry if that has only plain inputs, and of its exit if that has only a status. Both have depth 0.
    pub headers: [u64; 2],
    pub id: ApiId,
    family: ApiId,
    pub effect: Effect,
    pub layer: Layer,
    /// A bit for each layer whose calls inside this one are its own business.
    hidden_layers: u8,
    pub query: bool,
    /// A query that no check looks at, and whose answer is left alone.
    pub is_plain_query: bool,
    /// A query of the driver whose answer is left alone without `--guard`. It encloses no call.
    pub is_leaf_query: bool,
    /// The hook has more to do than to record it.
    pub is_special: bool,
    pub stack_words: u8,
    /// It has outputs, strings, lists, or something else to look at once it has returned.
    pub reads_at_exit: bool,
    /// After this call, a kernel's handle may come to mean another kernel.
    pub unloads_code: bool,
    /// Its place in [`WORK`], counted from 1, or else 0.
    pub work: u8,
    /// It gives memory an address.
    pub allocates: bool,
    /// It copies one run of bytes that may be the host's to what may be the device.
    pub may_upload: bool,
    /// Once it has succeeded, the device or the runtime can be asked what it is.
    pub shows_platform: bool,
    plain_count: Option<u8>,
    /// A bit for each input that is in `plain`.
    plain_mask: u32,
    pub context: ContextNeed,
    pub kernel: Option<KernelFields>,
    plain: [ArgumentField; MAX_PLAIN_INPUTS],
}

impl ArgumentField {
    fn new(field: &Field) -> Option<Self> {
        let Source::Argument { word, shift } = field.source else { return None };
        Some(Self { position: abi::position(word.into()) as u8, shift, upper_half: -i8::from(!field.role.is_narrow()) })
    }

    /// The field, out of the word at its position.
    #[inline(always)]
    pub fn extract(self, word: u64) -> u64 {
        word >> self.shift & (i64::from(self.upper_half) as u64 | u64::from(u32::MAX))
    }
}

impl Plan {
    pub fn new(api: &Api) -> Self {
        let first = |role| api.fields.iter().position(|field| field.role == role).map(|at| at as u8);
        let last = |role| api.fields.iter().rposition(|field| field.role == role).map(|at| at as u8);
        let destroys_code =
            [Kind::Module, Kind::Library, Kind::Context].into_iter().any(|kind| api.has(Role::Destroy(kind)));
        let unloads_code =
            api.layer == Layer::Driver && (destroys_code || matches!(api.effect, ResetPrimary | ReleasePrimary));
        let is_special = unloads_code
            || matches!(api.effect, Effect::PollCommunicator | Effect::StartProfiler | Effect::StopProfiler)
            || matches!(api.effect, Init | Lookup | RegisterVariable | UnregisterFile | TakeProfiler | DestroyHandle);
        let work = WORK.iter().position(|effect| *effect == api.effect).map_or(0, |at| at as u8 + 1);
        let in_driver = |role| api.layer == Layer::Driver && api.has(role);
        let allocates = api.fields.iter().any(|field| {
            matches!(field.role, Role::Alloc(memory) if !matches!(memory, Memory::Registered | Memory::Reserved))
                && in_driver(field.role)
        });
        let may_upload = api.effect == Copy
            && in_driver(Role::Bytes)
            && (in_driver(Role::Dst(Space::Any))
                || in_driver(Role::Dst(Space::Device)) && in_driver(Role::Src(Space::Host)));
        let reads_at_exit =
            allocates || may_upload || api.fields.len() > api.inputs || api.has(Role::Text) || !api.lists.is_empty();
        let plain = |role| first(role).and_then(|at| ArgumentField::new(&api.fields[usize::from(at)]));
        let context = match plain(Role::Use(Kind::Stream)) {
            _ if api.layer != Layer::Driver || api.effect == SyncEvent => ContextNeed::Never,
            Some(stream) if work != 0 => ContextNeed::ForDefaultStream(stream),
            _ => ContextNeed::Always,
        };
        let inputs: [_; MAX_PLAIN_INPUTS] =
            std::array::from_fn(|at| api.fields[..api.inputs].get(at).and_then(ArgumentField::new));
        Self {
            headers: [(Tag::Enter, 4 + api.inputs as u32), (Tag::Exit, 3)]
                .map(|(tag, words)| Header { tag, depth: 0, api: api.id, words }.pack()),
            hidden_layers: match api.layer {
                Layer::Blas | Layer::Sparse => 1 << Layer::Blas as u8 | 1 << Layer::Sparse as u8,
                Layer::Nccl => 1 << Layer::Nccl as u8,
                Layer::Driver if api.effect != Effect::HostFunction => 1 << Layer::Driver as u8,
                _ => 0,
            },
            id: api.id,
            family: api.family,
            effect: api.effect,
            layer: api.layer,
            query: api.query,
            is_plain_query: api.query && api.layer != Layer::Driver && !is_special,
            is_leaf_query: api.query && api.layer == Layer::Driver && !is_special,
            is_special,
            stack_words: api.stack_words as u8,
            reads_at_exit,
            unloads_code,
            work,
            allocates,
            may_upload,
            shows_platform: api.has(Role::Pageable) || api.layer == Layer::Runtime && api.has(Role::ResultSlot),
            kernel: first(Role::Kernel).zip(last(Role::Kernel)).map(|handles| KernelFields {
                handles: handles.into(),
                params: first(Role::Params),
                extra: first(Role::Extra),
                stream: first(Role::Use(Kind::Stream)),
                grid_x: first(Role::Grid(0)),
                plain: plain(Role::Kernel).zip(plain(Role::Params)).filter(|_| !reads_at_exit).map(Into::into),
            }),
            context,
            plain_count: (inputs.iter().flatten().count() == api.inputs).then_some(api.inputs as u8),
            plain_mask: inputs.iter().rev().fold(0, |mask, input| mask << 1 | u32::from(input.is_some())),
            plain: inputs.map(Option::unwrap_or_default),
        }
    }

    /// Whether `inner`, called inside this one, is this one's business alone. One function that forwards to another of
    /// the same name, as `__cudaLaunchKernel` does, is one call. So is a library or a driver that calls itself.
    #[inline(always)]
    pub fn hides(&self, inner: &Self) -> bool {
        self.hidden_layers >> inner.layer as u8 & 1 == 1 || self.family == inner.family
    }

    /// Whether this does nothing but pass its work on to `inner`, as `cudaEventQuery` does to `cuEventQuery`. The two
    /// then share their stamps: reading the clock takes longer than what happens between them.
    #[inline(always)]
    pub fn forwards_to(&self, inner: &Self) -> bool {
        inner.work != 0 && self.work == inner.work && self.layer == Layer::Runtime
    }

    /// All the inputs, if none of them is behind a pointer.
    #[inline(always)]
    pub fn plain_inputs(&self) -> Option<&[ArgumentField]> {
        self.plain.get(..self.plain_count?.into())
    }

    /// One input, if that is not behind a pointer.
    #[inline(always)]
    pub fn plain_input(&self, index: usize) -> Option<ArgumentField> {
        self.plain.get(index).copied().filter(|_| self.plain_mask >> index & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cutrace_wire::api::APIS;

    fn plan(symbol: &str) -> Plan {
        Plan::new(Api::find(symbol.as_bytes()).unwrap())
    }

    #[test]
    fn every_field_lies_in_the_words_that_its_call_has() {
        for api in APIS {
            let words = abi::REGISTER_WORDS + usize::from(Plan::new(api).stack_words);
            assert!(abi::position(words) <= u8::MAX.into(), "{}", api.symbol);
            for field in api.fields {
                if let Source::Argument { word, .. } | Source::Behind { word, .. } = field.source {
                    assert!(usize::from(word) < words, "{} of {}", field.name, api.symbol);
                }
            }
        }
    }

    #[test]
    fn a_narrow_field_is_its_own_half_of_the_word() {
        let field = |role, shift| {
            let field = Field { name: "", role, source: Source::Argument { word: 0, shift }, only_if: None };
            ArgumentField::new(&field).unwrap().extract(0x1111_2222_8333_4444)
        };
        assert_eq!([field(Role::Int, 0), field(Role::Int, 32)], [0x8333_4444, 0x1111_2222]);
        assert_eq!(field(Role::Bytes, 0), 0x1111_2222_8333_4444);
    }

    #[test]
    fn only_a_launch_without_a_config_struct_has_plain_inputs() {
        let (plain, extended) = (plan("cuLaunchKernel"), plan("cuLaunchKernelEx"));
        let inputs = plain.plain_inputs().unwrap().len();
        assert_eq!(Header::unpack(plain.headers[0]).unwrap().words as usize, 4 + inputs);
        assert!(plain.kernel.unwrap().plain.is_some());
        assert!(extended.plain_inputs().is_none());
    }

    #[test]
    fn a_call_hides_its_variants_and_its_own_layer_but_not_the_driver_below_it() {
        assert!(plan("__cudaLaunchKernel").hides(&plan("cudaLaunchKernel")));
        assert!(plan("cuMemAlloc_v2").hides(&plan("cuMemFree_v2")));
        assert!(!plan("cudaLaunchKernel").hides(&plan("cuLaunchKernel")));
        // A host function is the program's own code.
        assert!(!plan("cuLaunchHostFunc").hides(&plan("cuMemFree_v2")));
    }

    #[test]
    fn the_runtime_forwards_only_work_and_only_to_the_same_work() {
        assert!(plan("cudaEventQuery").forwards_to(&plan("cuEventQuery")));
        assert!(!plan("cudaEventQuery").forwards_to(&plan("cuLaunchKernel")));
        assert!(!plan("cudaMalloc").forwards_to(&plan("cuMemAlloc_v2")));
    }

    #[test]
    fn uploads_allocations_and_unloads_are_told_from_their_neighbours() {
        assert!(plan("cuMemcpyHtoD_v2").may_upload && !plan("cuMemcpyDtoH_v2").may_upload);
        assert!(plan("cuMemAlloc_v2").allocates && !plan("cuMemAddressReserve").allocates);
        assert!(plan("cuModuleUnload").unloads_code && !plan("cuStreamDestroy_v2").unloads_code);
    }
}
