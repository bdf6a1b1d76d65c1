//! Finds out whether the loaded code could create a texture.

use super::modules::{self, Module};
use super::static_functions::runtime_functions;
use crate::arch::machine_code::calls;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const CREATORS: [&str; 3] = ["cudaCreateTextureObject", "cuTexObjectCreate", "cudaBindTexture"];
/// Searching a larger module would take too long, so it is taken to create textures.
const MAX_SEARCHED_BYTES: usize = 64 << 20;

/// False only if no module names such a function or calls its own static copy of one.
pub fn may_be_created() -> bool {
    static SEARCHED: AtomicU64 = AtomicU64::new(0);
    any_module(&SEARCHED, may_create)
}

/// Whether `is_wanted` has ever accepted a module. The modules are searched again only when another has been loaded.
///
/// `searched` holds how many had ever been loaded at the last search, unless that found one.
fn any_module(searched: &AtomicU64, is_wanted: impl Fn(&Module<'_>) -> bool) -> bool {
    const FOUND: u64 = u64::MAX;
    modules::with_all(|all| {
        let loads = modules::loads();
        if ![FOUND, loads].contains(&searched.load(Relaxed)) {
            searched.store(if all.iter().any(is_wanted) { FOUND } else { loads }, Relaxed);
        }
        Some(searched.load(Relaxed) == FOUND)
    })
    .unwrap_or(true)
}

fn may_create(module: &Module<'_>) -> bool {
    let is_cuda = module.export("cuInit").or(module.export("cudaMalloc")).is_some() && !module.name.is_empty();
    if is_cuda || module.addresses().len() > MAX_SEARCHED_BYTES {
        return !is_cuda;
    }
    let functions = runtime_functions(module).unwrap_or_default();
    let own = functions.iter().find(|(api, _)| api.name == CREATORS[0]).map(|(_, address)| *address);
    let mut segments = module.read_only_segments();
    if functions.is_empty() {
        return segments
            .any(|bytes| CREATORS.iter().any(|name| memchr::memmem::find(bytes, name.as_bytes()).is_some()));
    }
    // A static runtime names every driver function, so there only imports and calls count.
    CREATORS.iter().any(|name| module.imports(name))
        || own.is_some_and(|address| segments.any(|code| calls(code, address)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use libloading::Library;

    #[test]
    fn a_library_that_takes_the_place_of_another_is_searched() {
        let searched = AtomicU64::new(0);
        let is_found_with = |name| {
            // SAFETY: it is a part of glibc that nothing else in the tests uses.
            let _library = unsafe { Library::new(name) }.unwrap();
            any_module(&searched, |module| module.is_called(c"libanl.so.1"))
        };
        assert_eq!(["libBrokenLocale.so.1", "libanl.so.1"].map(is_found_with), [false, true]);
    }
}
