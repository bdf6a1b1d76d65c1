//! Reads the stacks under which a thunk's operations were traced.
//!
//! XLA prints them as a tree, with `file:line:column[function] operation` on each line and a dash for each level.

use crate::event::Symbol;
use crate::os::portable_path;

/// A loop's tree has every operation of its body, and more than this many say nothing new about a kernel.
const MAX_LEAVES: usize = 1024;
const MAX_DEPTH: usize = 64;
const TOP_LEVEL: &str = "<module>";

/// One operation, and where it was traced.
pub struct Leaf {
    /// Outermost first.
    pub frames: Vec<Symbol>,
    /// Tells apart operations on one line.
    pub columns: Vec<u32>,
    /// The end of its name, after what all of the thunk's operations have in common.
    pub name: String,
}

struct Entry {
    frame: Symbol,
    column: u32,
    name: String,
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">")
}

/// Takes `:12` off the start of `text`.
fn number(text: &str) -> Option<(u32, &str)> {
    let text = text.strip_prefix(':')?;
    let (digits, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

/// A path may have colons, brackets and spaces of its own.
fn entry(text: &str) -> Option<Entry> {
    text.match_indices(':').find_map(|(at, _)| {
        let (line, rest) = number(&text[at..])?;
        let (column, rest) = number(rest).unwrap_or((0, rest));
        let (function, name) = match rest.strip_prefix('[') {
            Some(rest) => rest.split_once("] ").or_else(|| Some((rest.strip_suffix(']')?, "")))?,
            None => ("", rest.strip_prefix(' ').or(rest.is_empty().then_some(""))?),
        };
        let function = Some(unescape(function)).filter(|function| !function.is_empty());
        let frame = Symbol { function, file: Some(portable_path(&unescape(&text[..at]))), line: Some(line) };
        Some(Entry { frame, column, name: unescape(name) })
    })
}

/// `common` has the outer frames, without dashes. A line that is not understood ends the list.
pub fn leaves(common: &str, tree: &str) -> Vec<Leaf> {
    let lines = |text| str::lines(text).filter(|line| !line.is_empty());
    let mut path: Vec<Entry> = lines(common).map_while(entry).take(MAX_DEPTH).collect();
    let (outer, mut leaves) = (path.len(), Vec::new());
    let leaf = |path: &[Entry]| Leaf {
        frames: path.iter().map(|entry| entry.frame.clone()).collect(),
        columns: path.iter().map(|entry| entry.column).collect(),
        name: path.last().map(|entry| entry.name.clone()).unwrap_or_default(),
    };
    let with_depth = |line: &str| {
        let (dashes, rest) = line.split_once(' ')?;
        Some((dashes.len().checked_sub(1)?, entry(rest).filter(|_| dashes.bytes().all(|byte| byte == b'-'))?))
    };
    let mut entries = lines(tree).map_while(with_depth).peekable();
    while let Some((depth, entry)) = entries.next().filter(|_| leaves.len() < MAX_LEAVES) {
        path.truncate(outer + depth.min(MAX_DEPTH));
        let is_leaf = !entry.name.is_empty() || entries.peek().is_none_or(|(next, _)| *next <= depth);
        path.push(entry);
        leaves.extend(is_leaf.then(|| leaf(&path)));
    }
    leaves
}

/// An operation of this name at the innermost frame that all of `leaves` have.
pub fn around(leaves: &[Leaf], name: &str) -> Option<Leaf> {
    let first = &leaves.first()?.frames;
    let shared = leaves.iter().map(|leaf| leaf.frames.iter().zip(first).take_while(|(a, b)| a == b).count()).min()?;
    Some(Leaf { frames: first[..shared].into(), columns: Vec::new(), name: name.into() })
}

fn short_function(frame: &Symbol) -> Option<&str> {
    frame.function.as_deref()?.rsplit('.').next()
}

/// Those of `frames` that are inside the compiled `function`. `callers` are the frames that first ran it.
///
/// The outer ones are of the call that traced it. They would be wrong for any later call, and even name another program if the
/// function came from JAX's cache. For an operation outside `jit`, all of them are.
pub fn inside<'a>(frames: &'a [Symbol], function: &str, callers: &[&Symbol]) -> &'a [Symbol] {
    let is_caller = |frame: &Symbol, is_same: fn(&Symbol, &Symbol) -> bool| {
        callers.iter().any(|caller| caller.file == frame.file && is_same(caller, frame))
    };
    let rest = &frames[frames.iter().take_while(|frame| is_caller(frame, |a, b| a.line == b.line)).count()..];
    if let Some(at) = rest.iter().position(|frame| short_function(frame) == Some(function)) {
        return &rest[at..];
    }
    // The function has no frame of its own if it is a library's or an object.
    let is_outer = |frame: &&Symbol| is_caller(frame, |a, b| short_function(a) == short_function(b));
    let rest = &rest[rest.iter().take_while(is_outer).count()..];
    if rest.iter().any(|frame| short_function(frame) == Some(TOP_LEVEL)) { &[] } else { rest }
}
