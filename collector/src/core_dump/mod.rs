//! Reads a fault, or a kernel that still runs, out of the driver's core dump: an ELF file whose sections are tables, laid out in `cudacoredump.h`.
//!
//! A table's section links to its parent's, and its `info` is the parent's row. Newer drivers add to the ends of rows.

use crate::event::CoreDump;
use crate::symbols::device_code::Image;
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use std::path::Path;

// The section types of the tables.
const CODE: u32 = 0x8000_0007;
const PROCESSORS: u32 = 0x8000_000b;
const GRIDS: u32 = 0x8000_000c;
const BLOCKS: u32 = 0x8000_000d;
const THREADS: u32 = 0x8000_000f;

// Where the fields are in each table's rows, in bytes.
const PROCESSOR_EXCEPTION: usize = 8;
const PROCESSOR_HAS_ERROR_PC: usize = 12;
const PROCESSOR_ERROR_PC: usize = 16;
const GRID_ID: usize = 0;
const GRID_KERNEL_ENTRY: usize = 24;
const BLOCK_GRID_ID: usize = 0;
const BLOCK_INDEX: usize = 8;
const WARP_ERROR_PC: usize = 0;
const WARP_HAS_ERROR_PC: usize = 24;
const THREAD_PC: usize = 0;
const THREAD_INDEX: usize = 20;
const THREAD_EXCEPTION: usize = 32;

/// The name of each exception, in the order of their numbers in `cudadebugger.h`, which start at 1.
const EXCEPTIONS: [&str; 22] = [
    "illegal address",
    "stack overflow",
    "hardware stack overflow",
    "illegal instruction",
    "address out of range in local or shared memory",
    "misaligned address",
    "invalid address space",
    "invalid program counter",
    "hardware stack overflow",
    "illegal address",
    "misaligned address",
    "failed assertion",
    "corrupted device heap",
    "illegal address",
    "system-wide atomic on memory that cannot migrate",
    "invalid system-wide atomic",
    "address out of range in a cluster's shared memory",
    "access to a block of the cluster that is not present",
    "changed stack canary",
    "invalid access to tensor memory",
    "tensor memory not released",
    "call that needs a newer driver",
];

struct Table<'a> {
    kind: u32,
    bytes: &'a [u8],
    row_bytes: usize,
    parent_table: usize,
    parent_row: usize,
}

#[derive(Clone, Copy)]
struct Row<'a>(&'a [u8]);

impl Row<'_> {
    fn u32_at(self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(offset..)?.first_chunk()?))
    }

    fn u64_at(self, offset: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.get(offset..)?.first_chunk()?))
    }

    fn dim3_at(self, offset: usize) -> Option<[u32; 3]> {
        Some([self.u32_at(offset)?, self.u32_at(offset + 4)?, self.u32_at(offset + 8)?])
    }
}

impl<'a> Table<'a> {
    fn rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        self.bytes.chunks_exact(self.row_bytes.max(1)).map(Row)
    }

    fn parent_in<'b>(&self, tables: &'b [Self]) -> Option<(&'b Self, Row<'a>)> {
        let table = tables.get(self.parent_table)?;
        Some((table, table.rows().nth(self.parent_row)?))
    }
}

#[derive(Default)]
struct Exception {
    /// 0 for a warp that has none.
    code: u32,
    address: Option<u64>,
    grid: Option<u64>,
    block: Option<[u32; 3]>,
    threads: Option<[[u32; 3]; 2]>,
}

pub fn read(path: &Path) -> CoreDump {
    let found = crate::symbols::map(path).ok_or("it cannot be opened").and_then(|bytes| parse(&bytes));
    let found = found.unwrap_or_else(|problem| CoreDump { problem: Some(problem.into()), ..CoreDump::default() });
    CoreDump { path: path.to_string_lossy().into(), ..found }
}

fn parse(bytes: &[u8]) -> Result<CoreDump, &'static str> {
    let tables = tables(bytes).ok_or("it is cut short or damaged")?;
    let of_kind = |kind| tables.iter().filter(move |table| table.kind == kind);
    let in_threads = of_kind(THREADS).find_map(|threads| exception_in_warp(threads, &tables));
    let Exception { code, address, grid, block, threads } = in_threads
        .or_else(|| of_kind(PROCESSORS).flat_map(Table::rows).find_map(exception_on_processor))
        .or_else(|| of_kind(THREADS).find_map(|threads| running_warp(threads, &tables)))
        .ok_or("it holds no exception, and no kernel that is running")?;

    let images: Vec<Image<'_>> = of_kind(CODE).filter_map(|table| Image::parse(table.bytes)).collect();
    let grids: Vec<Row<'_>> =
        of_kind(GRIDS).flat_map(Table::rows).filter(|row| grid.is_none() || row.u64_at(GRID_ID) == grid).collect();
    let entry = if let [only] = grids[..] { only.u64_at(GRID_KERNEL_ENTRY) } else { None };
    let kernel_at = |address| images.iter().find_map(|image| image.kernel_at(address));
    Ok(CoreDump {
        exception: code
            .checked_sub(1)
            .map(|at| EXCEPTIONS.get(at as usize).map_or(format!("exception {code}"), |name| (*name).into())),
        kernel: address.filter(|_| grid.is_none()).and_then(kernel_at).or_else(|| kernel_at(entry?)),
        block,
        threads,
        source: address
            .and_then(|address| images.iter().find_map(|image| image.source_of(address)))
            .unwrap_or_default(),
        ..CoreDump::default()
    })
}

fn tables(bytes: &[u8]) -> Option<Vec<Table<'_>>> {
    let headers = FileHeader64::<LittleEndian>::parse(bytes).ok()?.section_headers(LittleEndian, bytes).ok()?;
    let tables = headers.iter().map(|header| Table {
        kind: header.sh_type(LittleEndian).0,
        bytes: header.data(LittleEndian, bytes).unwrap_or_default(),
        row_bytes: header.sh_entsize(LittleEndian) as usize,
        parent_table: header.sh_link(LittleEndian) as usize,
        parent_row: header.sh_info(LittleEndian) as usize,
    });
    Some(tables.collect::<Vec<_>>()).filter(|tables| !tables.is_empty())
}

fn warp_and_block<'a>(threads: &Table<'a>, tables: &[Table<'a>]) -> Option<(Row<'a>, Row<'a>)> {
    let (warps, warp) = threads.parent_in(tables)?;
    warps.parent_in(tables).filter(|(blocks, _)| blocks.kind == BLOCKS).map(|(_, block)| (warp, block))
}

/// Where a warp's first thread was stopped.
fn running_warp(threads: &Table<'_>, tables: &[Table<'_>]) -> Option<Exception> {
    let (thread, (_, block)) = (threads.rows().next()?, warp_and_block(threads, tables)?);
    let threads = Some([thread.dim3_at(THREAD_INDEX)?; 2]);
    Some(Exception {
        code: 0,
        address: thread.u64_at(THREAD_PC),
        grid: block.u64_at(BLOCK_GRID_ID),
        block: block.dim3_at(BLOCK_INDEX),
        threads,
    })
}

fn exception_in_warp(threads: &Table<'_>, tables: &[Table<'_>]) -> Option<Exception> {
    let code = |thread: Row<'_>| thread.u32_at(THREAD_EXCEPTION).filter(|code| *code != 0);
    let first = threads.rows().find(|thread| code(*thread).is_some())?;
    let last = threads.rows().filter(|thread| code(*thread).is_some()).last()?;
    let (warp, block) = warp_and_block(threads, tables)?;
    // A thread's own address is past the faulting instruction, so the warp's record of that is better. Where the warp
    // has none, the thread has only just passed the instruction.
    let address = if warp.u32_at(WARP_HAS_ERROR_PC)? != 0 {
        warp.u64_at(WARP_ERROR_PC)
    } else {
        first.u64_at(THREAD_PC)?.checked_sub(1)
    };
    let threads = Some([first.dim3_at(THREAD_INDEX)?, last.dim3_at(THREAD_INDEX)?]);
    Some(Exception {
        code: code(first)?,
        address,
        grid: block.u64_at(BLOCK_GRID_ID),
        block: block.dim3_at(BLOCK_INDEX),
        threads,
    })
}

/// A multiprocessor's record of an exception is all that is left if the faulting warp has exited since.
fn exception_on_processor(processor: Row<'_>) -> Option<Exception> {
    let (code, has_address) = (
        processor.u32_at(PROCESSOR_EXCEPTION).filter(|code| *code != 0)?,
        processor.u32_at(PROCESSOR_HAS_ERROR_PC)? != 0,
    );
    Some(Exception {
        code,
        address: processor.u64_at(PROCESSOR_ERROR_PC).filter(|_| has_address),
        ..Exception::default()
    })
}

#[cfg(test)]
mod tests;
