//! Hands the variables that tracing needs to a child whose environment lacks them, and hides them again in that child.
//!
//! A marker names the variables that were added. The child's copy of the library takes them out before `main`, so the
//! child sees the environment that it was given. Only [`at_load`] allocates.

use super::environment::{Environment, name_in, value_in};
use super::{modules, scratch};
use cutrace_wire::{COMMAND_VARIABLE, OPTIONS_VARIABLE, SESSION_VARIABLE, sanitizer};
use libc::c_char;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

const OWN_VARIABLES: [&str; 4] = [SESSION_VARIABLE, COMMAND_VARIABLE, OPTIONS_VARIABLE, sanitizer::VARIABLE];
// These two are lists. Our item goes first, with a colon behind it only if the child has the variable itself.
const PRELOAD: &[u8] = b"LD_PRELOAD";
const ASAN: &[u8] = b"ASAN_OPTIONS";
/// AddressSanitizer refuses to start when any library comes before its own.
const ANY_LINK_ORDER: &[u8] = b"verify_asan_link_order=0";
const MARKER: &[u8] = b"CUTRACE_ADDED";
/// Makes the number of new entries even. See [`remove_entries`].
const PADDING: &[u8] = b"CUTRACE_ADDED_PADDING";

/// What this process was started with.
pub struct Inheritance {
    pub library: CString,
    /// The entries of those [`OWN_VARIABLES`] that were set.
    pub entries: Vec<CString>,
    allows_any_link_order: bool,
}

static INHERITANCE: OnceLock<Inheritance> = OnceLock::new();

pub fn get() -> Option<&'static Inheritance> {
    INHERITANCE.get()
}

fn contains(list: Option<&CStr>, item: &[u8]) -> bool {
    list.is_some_and(|list| memchr::memmem::find(list.to_bytes(), item).is_some())
}

/// Remembers the variables, and hides those that the parent has added.
///
/// # Safety
/// `initial` must be the environment that the process was started with, and no other thread may be changing the current one.
pub unsafe fn at_load(initial: Environment<'_>) {
    // SAFETY: the caller's promise.
    let current = unsafe { Environment::current() };
    let is_own = |entry: &&CStr| OWN_VARIABLES.iter().any(|name| name.as_bytes() == name_in(entry));
    let library = modules::with_module_at(modules::own_address(), |module| module.path()).unwrap_or_default();
    INHERITANCE.get_or_init(|| Inheritance {
        library: CString::new(library.into_os_string().into_vec()).unwrap_or_default(),
        entries: current.entries().filter(is_own).map(CStr::to_owned).collect(),
        allows_any_link_order: contains(current.get(ASAN), ANY_LINK_ORDER),
    });
    let Some(marker) = initial.get(MARKER) else { return };
    let mut added: Vec<_> = marker.to_bytes().split(|byte| *byte == b',').chain([MARKER, PADDING]).collect();
    // SAFETY: the strings and both arrays are writable. An earlier constructor's `setenv` may have made a second array.
    unsafe {
        added.retain(|name| !([PRELOAD, ASAN].contains(name) && remove_first_item(initial, name)));
        remove_entries(initial, &added);
        remove_entries(current, &added);
    }
}

/// Returns false, and does nothing, if the list has only one item.
unsafe fn remove_first_item(environment: Environment<'_>, name: &[u8]) -> bool {
    let Some(list) = environment.get(name) else { return false };
    let Some(colon) = memchr::memchr(b':', list.to_bytes()) else { return false };
    let (start, length) = (list.as_ptr().cast_mut(), list.count_bytes());
    // SAFETY: the rest of the string, with its 0, moves to its start.
    unsafe { start.copy_from(start.add(colon + 1), length - colon) };
    true
}

/// Some runtimes, such as Go's, take the pairs of words behind the array for the auxiliary vector. So the words that fall
/// free become pairs that are to be ignored.
unsafe fn remove_entries(environment: Environment<'_>, names: &[&[u8]]) {
    let is_kept = |entry: &&CStr| !names.contains(&name_in(entry));
    let kept: Vec<_> = environment.entries().filter(is_kept).map(CStr::as_ptr).collect();
    let removed = environment.entries().count() - kept.len();
    let filler = std::iter::repeat_n(libc::AT_IGNORE as *const c_char, removed);
    if removed > 0 {
        for (at, word) in kept.into_iter().chain([std::ptr::null()]).chain(filler).enumerate() {
            // SAFETY: these are as many words as the array had.
            unsafe { environment.array().cast_mut().add(at).write(word) };
        }
    }
}

impl Inheritance {
    /// The value that one of cutrace's own variables had at the start.
    pub fn value(&self, name: &[u8]) -> Option<&CStr> {
        self.entries.iter().find_map(|entry| value_in(entry, name))
    }

    /// Another copy of the library will do, as when a traced script starts `cutrace run`.
    fn lacks_library(&self, child: Environment<'_>) -> bool {
        let list = child.get(PRELOAD);
        !contains(list, b"libcutrace") && !contains(list, self.library.to_bytes())
    }

    /// Whether `child`, as it is, would not be traced as part of this run.
    pub fn is_lost_in(&self, child: Environment<'_>) -> bool {
        let session = SESSION_VARIABLE.as_bytes();
        self.lacks_library(child) || self.value(session).is_some() && child.get(session).is_none()
    }

    /// The name of each variable that `child` needs, and our value or item.
    fn missing<'a>(&'a self, child: Environment<'a>) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let lacks_library = self.lacks_library(child);
        let lacks_order = (lacks_library || self.allows_any_link_order) && !contains(child.get(ASAN), ANY_LINK_ORDER);
        let lists = [
            lacks_library.then_some((PRELOAD, self.library.to_bytes())),
            lacks_order.then_some((ASAN, ANY_LINK_ORDER)),
        ];
        let session = SESSION_VARIABLE.as_bytes();
        let is_of_another_run = child.get(session).is_some_and(|name| Some(name) != self.value(session));
        let own = OWN_VARIABLES
            .into_iter()
            .map(str::as_bytes)
            .filter(move |name| !is_of_another_run && child.get(name).is_none());
        lists.into_iter().flatten().chain(own.filter_map(|name| Some((name, self.value(name)?.to_bytes()))))
    }

    pub fn is_whole_in(&self, child: Environment<'_>) -> bool {
        self.missing(child).next().is_none()
    }

    /// Gives `write`, piece by piece, the entries that are new or changed for `child`. Each ends with a 0.
    pub fn write_changes(&self, child: Environment<'_>, mut write: impl FnMut(&[u8])) {
        let mut write = |pieces: &[&[u8]]| pieces.iter().for_each(|piece| write(piece));
        let mut new_entries = 1;
        for (name, value) in self.missing(child) {
            match child.get(name) {
                Some(rest) => write(&[name, b"=", value, b":", rest.to_bytes_with_nul()]),
                None => {
                    write(&[name, b"=", value, b"\0"]);
                    new_entries += 1;
                }
            }
        }
        write(&[MARKER, b"="]);
        self.missing(child).for_each(|(name, _)| write(&[name, b","]));
        write(&[b"\0"]);
        if new_entries % 2 == 1 {
            write(&[PADDING, b"=\0"]);
        }
    }

    /// Gives `work` a copy of `child` with the changes. `None` if that is too large for the stack.
    pub fn with_changes<T>(&self, child: Environment<'_>, work: impl FnOnce(Environment<'_>) -> T) -> Option<T> {
        let mut size = 0;
        self.write_changes(child, |piece| size += piece.len());
        scratch::with_bytes(size, |text| {
            let mut free = &mut *text;
            self.write_changes(child, |piece| _ = std::io::Write::write(&mut free, piece));
            let changes = || text.split_inclusive(|byte| *byte == 0).flat_map(CStr::from_bytes_with_nul);
            let old = child.entries().map(|entry| changes().find(|it| name_in(it) == name_in(entry)).unwrap_or(entry));
            let new = changes().filter(|entry| child.get(name_in(entry)).is_none());
            scratch::with_words(child.entries().count() + changes().count() + 1, |array| {
                array.iter_mut().zip(old.chain(new)).for_each(|(word, entry)| *word = entry.as_ptr() as usize);
                // SAFETY: at least the last word has stayed 0.
                work(unsafe { Environment::new(array.as_ptr().cast()) })
            })
        })?
    }
}
