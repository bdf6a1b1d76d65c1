//! The functions and lines of one module of device code.

use crate::event::Symbol;
use crate::text::demangle;
use gimli::{
    DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader,
};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use std::path::PathBuf;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// NVIDIA's extension: the rows from here on were inlined at this row of the sequence, counted from 1.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);

/// A module from a core dump, which is relocated to where it was loaded.
pub struct Image<'a>(object::File<'a>);

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        object::File::parse(bytes).ok().map(Self)
    }

    /// The names of the functions around `address`, each with its size. A kernel spans its own subroutines.
    fn functions_at(&self, address: u64) -> impl Iterator<Item = (u64, &str)> {
        let functions = self.0.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.address() != 0);
        let around = functions.filter(move |symbol| address.wrapping_sub(symbol.address()) < symbol.size());
        around.filter_map(|symbol| Some((symbol.size(), symbol.name().ok()?)))
    }

    pub fn kernel_at(&self, address: u64) -> Option<String> {
        self.functions_at(address).max().map(|(_, name)| name.into())
    }

    /// The functions and lines at `address`, with the innermost inlined function first. Without `-lineinfo` there is
    /// only the function.
    pub fn source_of(&self, address: u64) -> Option<Vec<Symbol>> {
        // A subroutine is called `$KERNEL$FUNCTION`.
        let function = self.functions_at(address).min()?.1.rsplit('$').next().map(demangle);
        let mut symbols = self
            .0
            .section_by_name(".debug_line")
            .and_then(|lines| lines_of(lines.data().ok()?, address))
            .unwrap_or_default();
        match symbols.last_mut() {
            Some(outermost) => outermost.function = function,
            None => symbols.push(Symbol { function, ..Symbol::default() }),
        }
        Some(symbols)
    }
}

/// The source of an instruction in a cubin that has not been loaded, innermost inlined function first.
pub fn lines_in_kernel(cubin: &[u8], kernel: &str, offset: u64) -> Option<Vec<Symbol>> {
    lines_in_section(&object::File::parse(cubin).ok()?, ".debug_line", kernel, offset)
}

/// Whether an access in such a cubin is volatile or has a scope. With line information, a cubin also has its PTX, with a 0
/// after each line, and the line of it that each instruction came from.
pub fn is_volatile(cubin: &[u8], kernel: &str, offset: u64) -> Option<bool> {
    let file = object::File::parse(cubin).ok()?;
    let line = lines_in_section(&file, ".nv_debug_line_sass", kernel, offset)?.first()?.line?;
    let mut texts = file.sections().filter(|it| it.name().is_ok_and(|name| name.starts_with(".nv_debug_ptx_txt")));
    // A linked cubin has the PTX of each of its files.
    let text = texts.next().filter(|_| texts.next().is_none())?.data().ok()?;
    let instruction = str::from_utf8(text.split(|byte| *byte == 0).nth(line.checked_sub(1)? as usize)?).ok()?;
    Some([".volatile", ".relaxed", ".acquire", ".release"].iter().any(|qualifier| instruction.contains(qualifier)))
}

fn lines_in_section(file: &object::File, section: &str, kernel: &str, offset: u64) -> Option<Vec<Symbol>> {
    // Each section is taken to be loaded far from the others.
    let address_of = |symbol: object::Symbol<'_, '_>| {
        Some(((symbol.section_index()?.0 as u64) << 32).wrapping_add(symbol.address()))
    };
    let section = file.section_by_name(section)?;
    let mut bytes = section.data().ok()?.to_vec();
    for (at, relocation) in section.relocations() {
        if let RelocationTarget::Symbol(symbol) = relocation.target()
            && let Some(address) = file.symbol_by_index(symbol).ok().and_then(address_of)
            && let Some(word) = bytes.get_mut(at as usize..).and_then(<[u8]>::first_chunk_mut)
        {
            let addend = if relocation.has_implicit_addend() { i64::from_le_bytes(*word) } else { relocation.addend() };
            *word = address.wrapping_add_signed(addend).to_le_bytes();
        }
    }
    lines_of(&bytes, address_of(file.symbol_by_name(kernel)?)?.wrapping_add(offset))
}

/// With `-lineinfo` there are line programs, but no units that lead to them.
fn lines_of(bytes: &[u8], address: u64) -> Option<Vec<Symbol>> {
    let (section, mut offset) = (DebugLine::new(bytes, LittleEndian), 0);
    loop {
        let mut program = section.program(DebugLineOffset(offset), 8, None, None).ok()?;
        let header = program.header().clone();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let (mut sequence, mut inlined_at) = (Vec::new(), 0);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = instruction {
                inlined_at = operands.read_uleb128().ok()? as usize;
            }
            if row.execute(instruction, &mut program).ok()? {
                if sequence
                    .last()
                    .is_some_and(|(last, _): &(LineRow, usize)| (last.address()..row.address()).contains(&address))
                {
                    return Some(inlined_chain(&sequence, &header));
                }
                sequence.push((row, inlined_at));
                if row.end_sequence() {
                    (sequence, inlined_at) = (Vec::new(), 0);
                }
                row.reset(&header);
            }
        }
    }
}

/// The source of the last row, and of each row that it was inlined at.
fn inlined_chain(sequence: &[(LineRow, usize)], header: &LineProgramHeader<Bytes<'_>>) -> Vec<Symbol> {
    let outer = |at: &usize| sequence[*at].1.checked_sub(1).filter(|outer| outer < at);
    let rows = std::iter::successors(sequence.len().checked_sub(1), outer).map(|at| sequence[at].0);
    let symbol = |row: LineRow| {
        let parts = row.file(header).map(|file| [file.directory(header), Some(file.path_name())]);
        let text = |part| {
            if let Some(gimli::AttributeValue::String(text)) = part {
                Some(Bytes::to_string_lossy(&text).into_owned())
            } else {
                None
            }
        };
        let file = parts.map(|parts| parts.into_iter().filter_map(text).collect::<PathBuf>().to_string_lossy().into());
        Symbol { function: None, file, line: row.line().map(|line| line.get() as u32) }
    };
    rows.map(symbol).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ptx_of_a_cubin_shows_which_accesses_to_shared_memory_are_volatile() {
        let read =
            |name| std::fs::read(format!("{}/../tests/recorded/{name}.cubin", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (with_lines, without) = (read("ordering-sm_90"), read("ordering-sm_75"));
        assert_eq!(
            [0x90, 0xa0, 0xc0].map(|at| is_volatile(&with_lines, "volatile_shared", at)),
            [true, true, false].map(Some)
        );
        assert_eq!([&with_lines, &without].map(|cubin| is_volatile(cubin, "plain", 0xd0)), [Some(false), None]);
    }

    #[test]
    fn each_kernel_of_a_cubin_has_its_own_lines() {
        let cubin = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recorded/lines.cubin")).unwrap();
        let lines_of = |kernel| {
            let chains = (0..16).filter_map(|instruction| lines_in_kernel(&cubin, kernel, 16 * instruction));
            let chains = chains.map(|chain| chain.iter().map(|symbol| symbol.line.unwrap()).collect::<Vec<_>>());
            chains.collect::<std::collections::BTreeSet<_>>()
        };
        assert!(lines_of("poke").contains(&vec![3, 11]), "{:?}", lines_of("poke"));
        assert!(lines_of("store_in_bulk").iter().all(|chain| (5..=8).contains(chain.last().unwrap())));
        assert!(lines_of("other").is_empty());
    }
}
