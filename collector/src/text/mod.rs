//! Small pieces of English, of names and of terminal hygiene.

mod phrase;

pub use phrase::{Part, Phrase};

use msvc_demangler::DemangleFlags;
use std::borrow::Cow;
use thousands::Separable;

/// `1 call`, `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    if let Some(stem) = noun.strip_suffix("ty").filter(|_| count != 1) {
        return format!("{} {stem}ties", number(count));
    }
    let plural = match noun {
        _ if count == 1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{plural}", number(count))
}

pub fn number(value: u64) -> String {
    value.separate_with_commas()
}

/// A whole number exactly, and any other to six digits: `611`, `0.333333`, `3.40282e38`.
pub fn rounded(value: f64) -> String {
    let short = format!("{value:.5e}").parse().unwrap_or(value);
    match value.abs() {
        ..1e15 if value.fract() == 0.0 => (value as i64).to_string(),
        1e-4..1e6 => short.to_string(),
        _ => format!("{short:e}"),
    }
}

/// Such as `3.2 s`.
pub fn seconds(nanoseconds: u64) -> String {
    format!("{:.1} s", nanoseconds as f64 / 1e9)
}

/// In the unit that fits, as in `3.2ms`.
pub fn duration(nanoseconds: u64) -> String {
    format!("{:.1?}", std::time::Duration::from_nanos(nanoseconds))
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole as f64)
}

/// Rounded, as in `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn bytes(count: u64) -> String {
    counted(count, "byte")
}

/// Text from the traced program, with whatever a terminal would act on spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let active = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(active) {
        return text.into();
    }
    text.chars().map(|c| if active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// A function's or a kernel's name as its author would write it, without its parameters.
pub fn demangle(name: &str) -> String {
    let cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?.demangle_with_options(&options).ok()
    };
    // Rust's older mangling is also valid C++, but ends in a hash.
    let rust = rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    let microsoft = || {
        let flags = DemangleFlags::NAME_ONLY
            | DemangleFlags::NO_CLASS_TYPE
            | DemangleFlags::SPACE_AFTER_COMMA
            | DemangleFlags::HUG_TYPE;
        name.starts_with('?').then(|| msvc_demangler::demangle(name, flags).ok())?
    };
    rust.or_else(cpp).or_else(microsoft).unwrap_or_else(|| name.into())
}

/// The last part of a path in a trace.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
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

/// `0-3, 7`, from numbers in rising order.
pub fn ranges(numbers: &[u32]) -> String {
    let runs = numbers.chunk_by(|before, after| before.checked_add(1) == Some(*after)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

/// `rank 2`, or `ranks 0-3, 7`.
pub fn ranks(numbers: &[u32]) -> String {
    let mut numbers = numbers.to_vec();
    numbers.sort_unstable();
    format!("rank{} {}", if numbers.len() == 1 { "" } else { "s" }, ranges(&numbers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é\"\\"), r#"a\u{1b}[2J\n\u{9b}\u{202e}é"\"#);
    }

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
    fn abi_tags_are_left_out_only_of_a_name_that_is_too_long() {
        assert_eq!(shorten(&format!("main::step[abi:v1][abi:{}]<float>", "x".repeat(100))), "main::step<float>");
        assert_eq!(shorten("name[abi:cxx11]"), "name[abi:cxx11]");
    }

    #[test]
    fn whole_numbers_are_exact_and_others_short() {
        let values = [-0.0, 12_345_678.0, 0.1f32.into(), -1.0 / 3.0, f32::MAX.into(), 1e-7];
        assert_eq!(values.map(rounded), ["0", "12345678", "0.1", "-0.333333", "3.40282e38", "1e-7"]);
    }

    #[test]
    fn nouns_agree_with_their_count() {
        assert_eq!(
            [counted(1, "launch"), counted(1200, "launch"), bytes(0), counted(2, "infinity")],
            ["1 launch", "1,200 launches", "0 bytes", "2 infinities"]
        );
    }
}
