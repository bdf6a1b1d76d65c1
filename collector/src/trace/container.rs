//! What all versions share: a header, then chunks that each have a length and are compressed with zstd.

use anyhow::{Context, Result, bail, ensure};
use std::io::{self, ErrorKind, Read, Write};
use zstd::bulk::Compressor;

pub const MAGIC: &[u8; 8] = b"CUTRACE\0";
pub const HEADER_BYTES: usize = 12;
/// No chunk that a writer makes comes near this, compressed or not.
pub const MAX_CHUNK_BYTES: usize = 16 << 20;
const ZSTD_LEVEL: i32 = 2;
/// A smaller part of a chunk would not repay the header and the checksum of a zstd frame of its own.
const SMALLEST_FRAME_BYTES: usize = 256;

pub const DAMAGED: &str = "it is damaged";
pub const DAMAGED_OR_NEWER: &str = "it is damaged, or from a newer cutrace";

pub fn header(version: u32) -> Vec<u8> {
    [&MAGIC[..], &version.to_le_bytes()].concat()
}

pub struct ChunkReader<R> {
    input: R,
    pub version: u32,
    pub bytes_read: u64,
}

impl<R: Read> ChunkReader<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut header = Vec::new();
        input.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut header)?;
        ensure!(!header.is_empty(), "it is empty; the run may not have started");
        let Some(Ok(version)) = header.strip_prefix(MAGIC).map(<[u8; 4]>::try_from) else {
            bail!("it is not a cutrace trace file")
        };
        Ok(Self { input, version: u32::from_le_bytes(version), bytes_read: HEADER_BYTES as u64 })
    }

    /// The next chunk, decompressed.
    pub fn read_chunk(&mut self) -> Result<Vec<u8>> {
        let mut length = [0; 4];
        self.fill(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= MAX_CHUNK_BYTES, DAMAGED);
        let mut compressed = vec![0; length];
        self.fill(&mut compressed)?;
        zstd::bulk::decompress(&compressed, MAX_CHUNK_BYTES).context(DAMAGED)
    }

    pub fn has_more(&mut self) -> io::Result<bool> {
        Ok(self.input.by_ref().take(1).read_to_end(&mut Vec::new())? > 0)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.bytes_read += buffer.len() as u64;
        match self.input.read_exact(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("it ends before the run did"),
            other => Ok(other?),
        }
    }
}

pub struct ChunkWriter<W> {
    pub out: W,
    compressor: Compressor<'static>,
}

impl<W: Write> ChunkWriter<W> {
    pub fn new(mut out: W, version: u32) -> io::Result<Self> {
        out.write_all(&header(version))?;
        let mut compressor = Compressor::new(ZSTD_LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self { out, compressor })
    }

    /// Writes `parts` as one chunk, and returns its size in the file. Each large part is a zstd frame, since
    /// different kinds of data compress better apart.
    pub fn write_chunk(&mut self, parts: &[Vec<u8>]) -> io::Result<usize> {
        let mut chunk = vec![0; 4];
        for joined in parts.chunk_by(|_, next| next.len() < SMALLEST_FRAME_BYTES) {
            chunk.extend(match joined {
                [part] => self.compressor.compress(part)?,
                _ => self.compressor.compress(&joined.concat())?,
            });
        }
        let length = (chunk.len() - 4) as u32;
        chunk[..4].copy_from_slice(&length.to_le_bytes());
        self.out.write_all(&chunk)?;
        Ok(chunk.len())
    }
}
