//! The source lines that a report quotes.

use crate::text::printable;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::Path;

/// Anything larger is not source that someone wrote.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct SourceFile {
    pub text: String,
    /// The number of the first line of `text`.
    pub first_line: u32,
    /// In Python, `//` divides and starts no comment.
    is_python: bool,
}

#[derive(Default)]
pub struct Sources {
    files: FxHashMap<String, Option<SourceFile>>,
    /// The single lines of notebook cells, by their files and numbers.
    lines: FxHashMap<(String, u32), SourceFile>,
}

/// The path of a file from the current directory, if the file is inside that.
pub fn short_path(file: &str) -> String {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let relative = here.and_then(|here| Some(Path::new(file).strip_prefix(here).ok()?.to_str()?.to_owned()));
    relative.unwrap_or_else(|| file.into())
}

impl Sources {
    pub fn load(&mut self, file: &str) {
        self.files.entry(file.into()).or_insert_with(|| {
            std::fs::metadata(file)
                .ok()
                .filter(|found| found.is_file() && (1..=MAX_FILE_BYTES).contains(&found.len()))?;
            let source = SourceFile::new(&String::from_utf8_lossy(&std::fs::read(file).ok()?));
            Some(SourceFile { is_python: file.ends_with(".py"), ..source })
        });
    }

    pub fn get(&self, file: &str) -> Option<&SourceFile> {
        self.files.get(file)?.as_ref()
    }

    /// Makes ready to quote `line` of `file`. `text` is that line, if the trace has it.
    pub fn load_line(&mut self, file: &str, line: u32, text: Option<&str>) {
        match text {
            Some(text) => {
                let cell = SourceFile { first_line: line, is_python: true, ..SourceFile::new(text) };
                self.lines.insert((file.into(), line), cell);
            }
            None => self.load(file),
        }
    }

    /// The loaded text that has `line` of `file`, and the range of that line's code in the text.
    pub fn find_line(&self, file: &str, line: u32) -> Option<(&SourceFile, Range<usize>)> {
        let source = self.lines.get(&(file.into(), line)).or_else(|| self.get(file))?;
        Some((source, source.span(line)?))
    }
}

impl SourceFile {
    fn new(text: &str) -> Self {
        let lines = text.trim_start_matches('\u{feff}').lines();
        Self {
            text: lines.map(|line| printable(&line.replace('\t', "    ")).into_owned() + "\n").collect(),
            first_line: 1,
            is_python: false,
        }
    }

    /// The code on a line, without its indentation or a C++ comment after it.
    pub fn span(&self, line: u32) -> Option<Range<usize>> {
        let line = self.text.lines().nth(line.checked_sub(self.first_line)? as usize)?;
        let code = line.split_once(" // ").filter(|_| !self.is_python).map_or(line, |(code, _)| code).trim();
        let start = code.as_ptr().addr() - self.text.as_ptr().addr();
        (!code.is_empty()).then_some(start..start + code.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let file = SourceFile::new("\u{feff}a();\r\n\r\n\tb(); // why\r\n");
        let code = |line| file.span(line).map(|span| &file.text[span]);
        assert_eq!([code(0), code(1), code(2), code(3), code(4)], [None, Some("a();"), None, Some("b();"), None]);
    }

    #[test]
    fn two_slashes_in_python_are_a_division() {
        const CODE: &str = "row = index // width";
        let script = tempfile::Builder::new().suffix(".py").tempfile().unwrap();
        std::fs::write(&script, CODE).unwrap();
        for (file, text) in [(script.path().to_str().unwrap(), None), ("<ipython-input-3>", Some(CODE))] {
            let mut sources = Sources::default();
            sources.load_line(file, 1, text);
            let (source, span) = sources.find_line(file, 1).unwrap();
            assert_eq!(&source.text[span], CODE);
        }
    }
}
