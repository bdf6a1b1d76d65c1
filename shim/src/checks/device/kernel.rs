//! The shim's own kernels, from the fatbins in `shim/device/`.

use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallResult, result_of};
use std::ffi::CStr;

/// A whole fatbin. It is aligned, since the driver reads its headers in place.
#[repr(C, align(16))]
pub struct Image<T: ?Sized>(pub T);

impl Image<[u8]> {
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }
}

pub struct OwnKernel(u64);

impl OwnKernel {
    /// Loads `image` into the current context, which may wait for all of that context's work.
    pub fn load(cuda: &DeviceApi, image: &'static Image<[u8]>, name: &CStr) -> CallResult<Self> {
        // SAFETY: the image is whole, and the name ends with a 0.
        unsafe {
            let module = result_of(|module| cuda.load_module(module, image.address()))?;
            result_of(|kernel| cuda.get_function(kernel, module, name.as_ptr())).map(Self)
        }
    }

    /// # Safety
    /// The kernel must have one parameter, of the type `T`.
    pub unsafe fn launch<T>(&self, cuda: &DeviceApi, blocks: u32, threads: u32, stream: u64, given: &T) -> CallResult {
        let parameters = [std::ptr::from_ref(given).addr()];
        // SAFETY: the caller's promise. The driver copies the parameter.
        unsafe { cuda.launch(self.0, blocks, 1, 1, threads, 1, 1, 0, stream, parameters.as_ptr(), 0) }
    }
}
