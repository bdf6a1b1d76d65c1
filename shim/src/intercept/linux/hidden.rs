//! Finds the C++ functions of PyTorch that the library's own exports hide.

use crate::os::modules;
use crate::record::shield::shielded;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The function that an export hides. `dlsym` would miss it in a library that was loaded with `RTLD_LOCAL`.
pub struct Hidden {
    name: &'static str,
    address: AtomicUsize,
    /// How many libraries had been unloaded when it was found.
    unloads: AtomicU64,
}

impl Hidden {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0), unloads: AtomicU64::new(u64::MAX) }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<usize> {
        if self.unloads.load(Acquire) == modules::unloads() { Some(self.address.load(Relaxed)) } else { self.find() }
    }

    #[cold]
    #[inline(never)]
    fn find(&self) -> Option<usize> {
        let unloads = modules::unloads();
        let address = shielded(|| {
            modules::with_all(|all| {
                all.iter().skip_while(|module| !module.is_ours()).skip(1).find_map(|module| module.export(self.name))
            })
        })??;
        self.address.store(address, Relaxed);
        self.unloads.store(unloads, Release);
        Some(address)
    }
}
