//! Reads the notation of `calls/`. A mistake in it stops the build with the offending text.

use std::collections::{BTreeSet, HashMap};

#[derive(Clone)]
pub struct Call {
    pub symbol: String,
    pub layer: &'static str,
    pub effect: String,
    pub query: bool,
    pub probe: bool,
    pub arguments: Vec<Item>,
}

pub struct Struct {
    pub size: usize,
    pub members: Vec<Member>,
}

pub struct Member {
    pub offset: usize,
    pub item: Item,
    pub only_if: Option<(String, u32)>,
}

#[derive(Clone)]
pub enum Item {
    Scalar { name: String, role: String, output: bool },
    Implied { name: String, role: String, value: String },
    List { name: String, element: String, count: String },
    ByPointer(String),
    ByValue(String),
    Ignored,
    Rest,
}

pub type Structs = HashMap<String, Struct>;

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn split<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    text.split_once(separator).unwrap_or_else(|| panic!("`{separator}` is missing in `{text}`"))
}

fn number<T: std::str::FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is no number"))
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn item(text: &str) -> Item {
    match text {
        "_" => return Item::Ignored,
        "..." => return Item::Rest,
        _ => {}
    }
    if let Some(name) = text.strip_prefix('*') {
        return Item::ByPointer(name.into());
    }
    if let Some(name) = between(text, '{', '}') {
        return Item::ByValue(name.into());
    }
    let (name, role) = split(text, ":");
    if let Some(list) = between(role, '[', ']') {
        let (element, count) = split(list, ";");
        Item::List { name: name.into(), element: element.into(), count: count.into() }
    } else if let Some((role, value)) = role.split_once('=') {
        Item::Implied { name: name.into(), role: role.into(), value: value.into() }
    } else {
        Item::Scalar { name: name.trim_start_matches('>').into(), role: role.into(), output: name.starts_with('>') }
    }
}

fn expand_braces(pattern: &str) -> Vec<String> {
    let Some((start, tail)) = pattern.split_once('}') else { return vec![pattern.into()] };
    let (head, choices) = start.rsplit_once('{').unwrap_or_else(|| panic!("`{{` is missing in `{pattern}`"));
    choices.split(',').flat_map(|choice| expand_braces(&format!("{head}{choice}{tail}"))).collect()
}

/// The patterns of `untraced.txt`, without their braces.
pub fn untraced(text: &str) -> BTreeSet<String> {
    lines(text).flat_map(expand_braces).collect()
}

pub fn structs(text: &str) -> Structs {
    let mut all: Vec<(String, Struct)> = Vec::new();
    for line in lines(text) {
        let (first, rest) = split(line, " ");
        if first == "struct" {
            let (name, size) = split(rest, " ");
            all.push((name.into(), Struct { size: number(size), members: Vec::new() }));
            continue;
        }
        // The names in C are for the check against CUDA's headers.
        let rest = rest.split_once(" as ").map_or(rest, |(member, _)| member);
        let (member, condition) = rest.split_once(" if ").map_or((rest, None), |(member, test)| (member, Some(test)));
        let only_if = condition.map(|test| split(test, "=")).map(|(tag, value)| (tag.into(), number(value)));
        let (_, current) = all.last_mut().expect("a member follows a struct line");
        current.members.push(Member { offset: number(first), item: item(member), only_if });
    }
    all.into_iter().collect()
}

pub fn calls(text: &str, layer: &'static str) -> Vec<Call> {
    let mut group = Vec::new();
    let mut all = Vec::new();
    for line in lines(text) {
        if let Some(header) = between(line, '[', ']') {
            group = header.split(' ').collect();
            assert!(group[1..].iter().all(|flag| ["query", "probe"].contains(flag)), "unknown flag in `{line}`");
            continue;
        }
        let (pattern, arguments) = split(line, "(");
        let arguments = arguments.strip_suffix(')').unwrap_or_else(|| panic!("`)` is missing in `{line}`"));
        all.extend(expand_braces(pattern).into_iter().map(|symbol| {
            Call {
                arguments: specialize(arguments, &symbol).split_whitespace().map(item).collect(),
                symbol,
                layer,
                effect: group[0]
                    .replace("Operation(", "Operation(Routine::")
                    .replace("Communicate(", "Communicate(Communication::"),
                query: group.contains(&"query"),
                probe: group.contains(&"probe"),
            }
        }));
    }
    all
}

/// Fills in what a library function's name says: the width of its integers, the size of its elements, and the type
/// of its scalars.
fn specialize(arguments: &str, symbol: &str) -> String {
    let name =
        symbol.trim_start_matches("cublas").trim_start_matches("cusparse").trim_start_matches('I').to_lowercase();
    let sizes = [("scnrm2", 8), ("scasum", 8), ("dz", 16), ("h", 2), ("s", 4), ("d", 8), ("c", 8), ("z", 16)];
    let bytes = sizes.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map_or(0, |(_, bytes)| bytes);
    let index = if symbol.ends_with("_64") { ":Long" } else { ":Int" };
    let (scalar, real) = match name.chars().next() {
        Some('h') => ("Half", "Half"),
        Some('d') => ("Double", "Double"),
        Some('c') => ("ComplexFloat", "Float"),
        Some('z') => ("ComplexDouble", "Double"),
        _ => ("Float", "Float"),
    };
    arguments
        .replace(":Index", index)
        .replace("=precision", &format!("={bytes}"))
        .replace("(precision)", &format!("({scalar})"))
        .replace("(real)", &format!("({real})"))
}
