//! Small pieces of English, of names and of terminal hygiene.

use std::borrow::Cow;
use thousands::Separable;

/// `1 call`, `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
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
    rust.or_else(cpp).unwrap_or_else(|| name.into())
}

/// Cuts a name that template arguments have made too long to read.
pub fn shorten(name: &str) -> String {
    const LONGEST: usize = 100;
    name.char_indices().nth(LONGEST).map_or(name.into(), |(end, _)| format!("{}...", &name[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é\"\\"), r#"a\u{1b}[2J\n\u{9b}\u{202e}é"\"#);
    }

    #[test]
    fn nouns_agree_with_their_count() {
        assert_eq!(
            [counted(1, "launch"), counted(1200, "launch"), bytes(0)],
            ["1 launch", "1,200 launches", "0 bytes"]
        );
    }
}
