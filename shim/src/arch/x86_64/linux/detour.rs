//! Sends the calls of a function elsewhere, by replacing its first instructions with a jump.

use retour::RawDetour;

#[derive(Default)]
pub struct Detours(());

impl Detours {
    /// Makes `function` jump to `hook`, or returns `None` and leaves it as it is. Before that, `prepare` gets the address at
    /// which the function can still be called.
    ///
    /// # Safety
    /// `function` must be the start of a function that `hook` can stand for. No other thread may exist, since `retour` also
    /// maps memory with `MAP_FIXED`.
    pub unsafe fn install(&mut self, function: usize, hook: usize, prepare: impl FnOnce(usize)) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let detour = Box::leak(Box::new(RawDetour::new(function as *const (), hook as *const ()).ok()?));
            prepare(std::ptr::from_ref(detour.trampoline()) as usize);
            detour.enable().ok()
        }
    }
}
