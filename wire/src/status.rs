//! The return codes that cutrace treats specially. The driver and the runtime use the same numbers.

use crate::api::Layer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_INITIALIZED: Self = Self(3);
    pub const DEINITIALIZED: Self = Self(4);
    pub const INVALID_CONFIGURATION: Self = Self(9);
    pub const INVALID_SYMBOL: Self = Self(13);
    pub const INVALID_DEVICE_POINTER: Self = Self(17);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const SYMBOL_NOT_FOUND: Self = Self(302);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const NOT_READY: Self = Self(600);
    pub const OUT_OF_RESOURCES: Self = Self(701);
    pub const PEER_ACCESS_ALREADY_ENABLED: Self = Self(704);
    pub const PEER_ACCESS_NOT_ENABLED: Self = Self(705);
    pub const PRIMARY_CONTEXT_ACTIVE: Self = Self(708);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);
    pub const ALREADY_REGISTERED: Self = Self(712);
    pub const NOT_REGISTERED: Self = Self(713);
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: Self = Self(720);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const CAPTURE_INVALIDATED: Self = Self(901);
    pub const CAPTURE_UNJOINED: Self = Self(904);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);

    pub const BLAS_NOT_SUPPORTED: Self = Self::of(Layer::Blas, 15);
    pub const SPARSE_NOT_SUPPORTED: Self = Self::of(Layer::Sparse, 10);

    /// The libraries number their failures for themselves, so theirs are moved out of the way.
    pub const fn of(layer: Layer, code: u32) -> Self {
        match layer {
            Layer::Blas if code != 0 => Self(code.saturating_add(100_000)),
            Layer::Sparse if code != 0 => Self(code.saturating_add(200_000)),
            Layer::Nccl if code != 0 => Self(code.saturating_add(300_000)),
            _ => Self(code),
        }
    }

    /// Whether this refuses a call because of a stream capture.
    pub fn is_about_capture(self) -> bool {
        matches!(self.0, 900..=908)
    }

    pub fn is_ok(self) -> bool {
        self == Self::SUCCESS
    }

    /// Whether this says that the driver or the device is missing or unusable, which every later call repeats.
    pub fn means_no_gpu(self) -> bool {
        matches!(self.0, 3 | 34 | 35 | 46 | 100 | 802..=804)
    }

    /// Whether this reports a fault on the device, which every later call in the context repeats.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }
}
