//! Makes the names of functions and kernels readable.

use msvc_demangler::DemangleFlags;
use std::{fmt, thread};

/// A mangled name can repeat its own earlier parts, so a few hundred bytes may stand for terabytes.
const MAX_DEMANGLED_BYTES: usize = 1 << 20;
/// MSVC replaces a longer name with a hash.
const MAX_MICROSOFT_BYTES: usize = 4096;
/// A name of up to this length cannot nest deeply enough to overflow an ordinary stack.
const SHALLOW_MICROSOFT_BYTES: usize = 128;
const DEEP_STACK_BYTES: usize = 64 << 20;

/// A string that refuses to grow past `MAX_DEMANGLED_BYTES`.
#[derive(Default)]
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.0.len() + more.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { self.0.write_str(more) }
    }
}

/// A function's or a kernel's name as its author would write it, without its parameters.
pub fn demangle(name: &str) -> String {
    // Rust's older mangling is also valid C++, but ends in a hash.
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    rust.or_else(|| demangle_itanium(name)).or_else(|| demangle_microsoft(name)).unwrap_or_else(|| name.into())
}

/// GCC and Clang mangle names in this way, and so does nvcc for device code on every system.
fn demangle_itanium(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let mut demangled = Bounded::default();
    cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut demangled, &options).ok()?;
    Some(demangled.0)
}

fn demangle_microsoft(name: &str) -> Option<String> {
    if !name.starts_with('?') || name.len() > MAX_MICROSOFT_BYTES {
        return None;
    }
    let flags = DemangleFlags::NAME_ONLY
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA
        | DemangleFlags::HUG_TYPE;
    let demangle = move || msvc_demangler::demangle(name, flags).ok();
    if name.len() <= SHALLOW_MICROSOFT_BYTES {
        return demangle();
    }
    // This demangler recurses for each level of a type, and has no limit of its own.
    thread::scope(|scope| {
        thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, demangle).ok()?.join().ok()?
    })
}

/// Makes a name readable that template arguments have made too long, by leaving out the most deeply nested ones.
/// ABI tags go first: numba puts a long one on each kernel.
pub fn shorten(name: &str) -> String {
    const LONGEST: usize = 100;
    let mut pieces = name.splitn(if name.len() > LONGEST { usize::MAX } else { 1 }, "[abi:");
    let first = pieces.next().unwrap_or_default().to_owned();
    let name = pieces.fold(first, |name, piece| name + piece.split_once(']').map_or(piece, |(_, rest)| rest));
    let cut_to = |deepest: i32| {
        let (mut depth, mut short) = (0, String::new());
        for c in name.chars() {
            depth -= i32::from(c == '>');
            short.extend((depth <= deepest).then_some(c));
            depth += i32::from(c == '<');
            short.push_str(if c == '<' && depth == deepest + 1 { "..." } else { "" });
        }
        short
    };
    let mut candidates = [i32::MAX - 1, 3, 2, 1].into_iter().map(cut_to);
    candidates.find(|short| short.len() <= LONGEST).unwrap_or_else(|| {
        let bare = cut_to(0);
        bare.char_indices().nth(LONGEST).map_or(bare.clone(), |(end, _)| format!("{}...", &bare[..end]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_its_innermost_template_arguments_first() {
        let long = "x".repeat(100);
        assert_eq!(shorten(&format!("at::map<4, Add<{long}>, Array<char*, 3>>")), "at::map<4, Add<...>, Array<...>>");
        assert_eq!(shorten(&format!("at::map<{long}>")), "at::map<...>");
        assert_eq!(shorten("at::map<Add<float>>"), "at::map<Add<float>>");
    }

    #[test]
    fn each_compilers_names_lose_their_mangling_and_their_parameters() {
        for name in ["_ZN6solver4stepIfEEvPT_", "??$step@M@solver@@YAXPEAM@Z"] {
            assert_eq!(demangle(name), "solver::step<float>");
        }
        assert_eq!(demangle("?"), "?");
    }

    #[test]
    fn a_name_that_doubles_with_each_template_argument_stays_mangled() {
        // `S0_` stands for the template `A`, and each further substitution for the argument before it.
        let doubling = |levels: usize| {
            let earlier = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(levels);
            format!("_Z1fI1AIiiE{}Evv", String::from_iter(earlier.map(|at| format!("S0_IS{at}_S{at}_E"))))
        };
        assert_eq!(demangle(&doubling(1)), "f<A<int, int>, A<A<int, int>, A<int, int> > >");
        assert_eq!(demangle(&doubling(17)).len(), doubling(17).len());
    }

    #[test]
    fn a_microsoft_name_of_any_depth_leaves_the_stack_whole() {
        for pointers in (0..8000).step_by(50) {
            let name = format!("?x@@3{}HA", "PA".repeat(pointers));
            assert_eq!(demangle(&name), if name.len() <= MAX_MICROSOFT_BYTES { "x" } else { &name });
        }
    }

    #[test]
    fn abi_tags_are_left_out_only_of_a_name_that_is_too_long() {
        assert_eq!(shorten(&format!("main::step[abi:v1][abi:{}]<float>", "x".repeat(100))), "main::step<float>");
        assert_eq!(shorten("name[abi:cxx11]"), "name[abi:cxx11]");
    }
}
