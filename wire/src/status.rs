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
    pub const NOT_REGISTERED: Self = Self(713);
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: Self = Self(720);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const CAPTURE_INVALIDATED: Self = Self(901);
    pub const CAPTURE_UNJOINED: Self = Self(904);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);

    pub const BLAS_NOT_SUPPORTED: Self = Self::of(Layer::Blas, 15);
    pub const SPARSE_NOT_SUPPORTED: Self = Self::of(Layer::Sparse, 10);

    /// Each library numbers its failures from 1, so they are moved to a range where they cannot be taken for CUDA's.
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
        matches!(
            self.0,
            3 // cudaErrorInitializationError
                | 34 // cudaErrorStubLibrary
                | 35 // cudaErrorInsufficientDriver
                | 46 // cudaErrorDevicesUnavailable
                | 100 // cudaErrorNoDevice
                | 802 // cudaErrorSystemNotReady
                | 803 // cudaErrorSystemDriverMismatch
                | 804 // cudaErrorCompatNotSupportedOnDevice
        )
    }

    /// Whether this reports a fault on the device, which every later call in the context repeats.
    pub fn is_sticky(self) -> bool {
        matches!(
            self.0,
            214 // cudaErrorECCUncorrectable
                | 220 // cudaErrorNvlinkUncorrectable
                | 226 // cudaErrorContained
                | 700 // cudaErrorIllegalAddress
                | 702 // cudaErrorLaunchTimeout
                | 710 // cudaErrorAssert
                | 714 // cudaErrorHardwareStackError
                | 715 // cudaErrorIllegalInstruction
                | 716 // cudaErrorMisalignedAddress
                | 717 // cudaErrorInvalidAddressSpace
                | 718 // cudaErrorInvalidPc
                | 719 // cudaErrorLaunchFailure
                | 721 // cudaErrorTensorMemoryLeak
                | 810 // cudaErrorMpsClientTerminated
                | 911 // cudaErrorExternalDevice
        )
    }
}
