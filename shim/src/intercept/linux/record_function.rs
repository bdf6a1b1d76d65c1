//! Records the ranges of `torch.profiler.record_function`, as NVTX ranges of a domain of their own.
//!
//! Each range is an `at::RecordFunction`, which one function makes and which `end` closes. No callback is added to PyTorch,
//! so its operators make no such objects and its own profiler is undisturbed.

use super::hidden::Hidden;
use crate::arch::memory_result::{call_returning_in_memory, returning_in_memory};
use crate::intercept::nvtx::record_range;
use crate::os::modules;
use crate::record::shield::shielded;
use cutrace_wire::message::Action;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::transmute;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};

const ENTER: &str = "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E";
const END: &str = "_ZN2at14RecordFunction3endEv";
/// The `RecordFunction` follows its holder's vtable and counts of references, which take at most this many bytes.
const HOLDER_BYTES: usize = 32;

static REAL_END: AtomicUsize = AtomicUsize::new(0);
/// The holders of the open ranges, or 0. Any thread may end a range, and a lock could be held across a fork. A range that
/// finds no room is left out.
static OPEN: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; _];
/// How many of those places have ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

struct Pushed {
    place: &'static AtomicUsize,
    holder: usize,
    name: CString,
}

thread_local! {
    /// The thread's ranges, outermost first.
    static PUSHED: RefCell<Vec<Pushed>> = const { RefCell::new(Vec::new()) };
}

returning_in_memory! {
    /// The pointer to the holder is built at `result`. A `std::string` begins with the address of its characters.
    #[unsafe(export_name = "_ZN5torch8autograd8profiler25record_function_enter_newERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt8optionalIS7_E")]
    unsafe extern "C-unwind" fn enter(result: *mut usize, name: *const *const c_char, arguments: usize) -> *mut usize {
        static REAL: Hidden = Hidden::new(ENTER);
        // SAFETY: these are the caller's own arguments to that function. A null pointer is a valid result.
        unsafe {
            let Some(real) = REAL.get() else {
                result.write(0);
                return result;
            };
            call_returning_in_memory!(real, result as usize, name, arguments);
            begin(real, *result, CStr::from_ptr(*name));
        }
        result
    }
}

/// `real` is the function that has made the holder.
#[inline(never)]
fn begin(real: usize, holder: usize, name: &CStr) {
    shielded(|| {
        if !watch_ends(real) {
            return;
        }
        // The place of a range that another thread has ended may be taken again.
        pop_ended();
        let Some(at) = OPEN.iter().position(|place| place.compare_exchange(0, holder, Relaxed, Relaxed).is_ok()) else {
            return;
        };
        USED.fetch_max(at + 1, Release);
        if PUSHED.try_with(|all| all.borrow_mut().push(Pushed { place: &OPEN[at], holder, name: name.into() })).is_ok()
        {
            send(Action::Push, name);
        }
    });
}

/// Wraps `end` in the library that has `real`, at the first range. So a program without any pays nothing.
fn watch_ends(real: usize) -> bool {
    static WATCHED: AtomicUsize = AtomicUsize::new(0);
    if WATCHED.load(Acquire) == real {
        return true;
    }
    let is_wrapped = modules::with_module_at(real, |module| {
        REAL_END.store(module.export(END)?, Release);
        // SAFETY: the wrapper has the signature that the function's name gives.
        let wrap = |slot| unsafe { module.replace_slot(slot, end as *const () as usize) };
        let slots = module.import_slots(END);
        (!slots.is_empty() && slots.into_iter().all(wrap)).then_some(())
    });
    is_wrapped.flatten().inspect(|()| WATCHED.store(real, Release)).is_some()
}

unsafe extern "C-unwind" fn end(this: usize) {
    // The program has read the slot that led here with a plain load, which a later one could overtake.
    fence(Acquire);
    finish(this);
    // SAFETY: this is the caller's own argument to that function.
    unsafe { transmute::<usize, unsafe extern "C-unwind" fn(usize)>(REAL_END.load(Acquire))(this) }
}

#[inline(never)]
fn finish(this: usize) {
    let holds = |place: &&AtomicUsize| this.wrapping_sub(place.load(Relaxed)) <= HOLDER_BYTES;
    if let Some(place) = OPEN[..USED.load(Acquire)].iter().find(holds) {
        place.store(0, Relaxed);
        shielded(pop_ended);
    }
}

/// Pops the thread's ranges that have ended. A generator may keep a range open inside one of those, and it is pushed again.
fn pop_ended() {
    let has_ended = |range: &Pushed| range.place.load(Relaxed) != range.holder;
    let _ = PUSHED.try_with(|all| {
        let all = &mut *all.borrow_mut();
        let first = all.iter().position(has_ended).unwrap_or(all.len());
        all[first..].iter().for_each(|_| send(Action::Pop, c""));
        all.retain(|range| !has_ended(range));
        all.iter().skip(first).for_each(|range| send(Action::Push, &range.name));
    });
}

fn send(action: Action, name: &CStr) {
    record_range(action, "record_function", name);
}
