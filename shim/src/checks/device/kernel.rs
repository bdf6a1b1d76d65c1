//! The shim's own kernels, from the fatbins in `shim/device/`.

use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallResult, result_of};
use crate::os::sync::lock;
use std::ffi::CStr;
use std::sync::Mutex;

/// A whole fatbin. It is aligned, since the driver reads its headers in place.
#[repr(C, align(16))]
pub struct Image<T: ?Sized>(pub T);

impl Image<[u8]> {
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

/// The fatbin of this name, for the GPUs and the addresses that this processor's machines have.
macro_rules! image {
    ($name:literal) => {
        &Image(*include_bytes!(concat!(env!("DEVICE_CODE"), "/", $name, ".fatbin")))
    };
}
pub(crate) use image;

pub struct OwnKernel(u64);

/// The handle of each [`OwnKernel`].
static LOADED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

impl OwnKernel {
    /// Loads `image` into the current context, which may wait for all of that context's work.
    pub fn load(cuda: &DeviceApi, image: &'static Image<[u8]>, name: &CStr) -> CallResult<Self> {
        Self::load_all(cuda, image, [name]).map(|[kernel]| kernel)
    }

    /// The same for several kernels of one image.
    pub fn load_all<const N: usize>(
        cuda: &DeviceApi,
        image: &'static Image<[u8]>,
        names: [&CStr; N],
    ) -> CallResult<[Self; N]> {
        let mut handles = [0; N];
        // SAFETY: the image is whole, and each name ends with a 0.
        unsafe {
            let module = result_of(|module| cuda.load_module(module, image.address()))?;
            handles
                .iter_mut()
                .zip(names)
                .try_for_each(|(handle, name)| cuda.get_function(handle, module, name.as_ptr()))?;
        }
        lock(&LOADED).extend(handles);
        Ok(handles.map(Self))
    }

    pub fn is_one(function: u64) -> bool {
        lock(&LOADED).contains(&function)
    }

    /// A `CUDA_KERNEL_NODE_PARAMS` for this kernel. It points to `parameters`.
    pub fn as_node(&self, blocks: u32, threads: u32, parameters: &[usize; 1]) -> [u64; 9] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        [self.0, pair(blocks, 1), pair(1, threads), pair(1, 1), 0, parameters.as_ptr().addr() as u64, 0, 0, 0]
    }

    /// # Safety
    /// The kernel must have one parameter, of the type `T`.
    pub unsafe fn launch<T>(&self, cuda: &DeviceApi, blocks: u32, threads: u32, stream: u64, given: &T) -> CallResult {
        let parameters = [std::ptr::from_ref(given).addr()];
        // SAFETY: the caller's promise. The driver copies the parameter.
        unsafe { cuda.launch(self.0, blocks, 1, 1, threads, 1, 1, 0, stream, parameters.as_ptr(), 0) }
    }
}

impl Drop for OwnKernel {
    fn drop(&mut self) {
        let mut loaded = lock(&LOADED);
        loaded.iter().position(|handle| *handle == self.0).map(|at| loaded.swap_remove(at));
    }
}
