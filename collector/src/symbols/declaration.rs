//! Finds a kernel's texture parameters in its source.
//!
//! nvcc spells a texture or surface object as a plain integer in the code that it generates, so debug information only
//! says where the declaration is.

use std::io::{BufRead, BufReader};
use std::path::Path;

pub const TEXTURE_TYPES: [&str; 4] = ["cudaTextureObject_t", "cudaSurfaceObject_t", "CUtexObject", "CUsurfObject"];
const MAX_LINES: usize = 64;

/// For each parameter of the function `name` that is declared from `line` on, whether it is a texture or surface object.
pub fn texture_parameters(path: &Path, line: usize, name: &str) -> Option<Vec<bool>> {
    let lines = BufReader::new(std::fs::File::open(path.is_file().then_some(path)?).ok()?).split(b'\n');
    let lines = lines.skip(line.checked_sub(1)?).take(MAX_LINES).map_while(Result::ok);
    parameters(
        &lines
            .map(|line| String::from_utf8_lossy(&line).split("//").next().unwrap_or("").to_owned() + " ")
            .collect::<String>(),
        name,
    )
}

fn parameters(text: &str, name: &str) -> Option<Vec<bool>> {
    let list = text.match_indices(name).find_map(|(at, _)| text[at + name.len()..].trim_start().strip_prefix('('))?;
    let (mut depth, mut start, mut found) = (0, 0, Vec::new());
    for (at, c) in list.char_indices() {
        match c {
            ',' | ')' if depth == 0 => {
                found.push(list[start..at].split_whitespace().any(|word| TEXTURE_TYPES.contains(&word)));
                start = at + 1;
                if c == ')' {
                    return Some(found);
                }
            }
            '(' | '<' => depth += 1,
            ')' | '>' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_texture_is_told_from_an_integer() {
        let text = "__global__ void blur (Pair<int, int> p, const cudaTextureObject_t in,\r unsigned long long n) {";
        assert_eq!(super::parameters(text, "blur"), Some(vec![false, true, false]));
    }
}
