//! Turns counts, times, sizes and names into words, and makes a program's own text safe for a terminal.

mod names;
mod phrase;

pub use names::{demangle, shorten};
pub use phrase::{Part, Phrase};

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

/// A time in the unit that fits it, such as `3.2ms`.
pub fn duration(nanoseconds: u64) -> String {
    format!("{:.1?}", std::time::Duration::from_nanos(nanoseconds))
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole as f64)
}

/// A rounded number of bytes, such as `1.5 GiB`.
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

/// The last part of a path in a trace.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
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
