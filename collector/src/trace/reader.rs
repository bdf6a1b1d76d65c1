//! Reads a trace file, and trusts nothing in it.

use super::{CHUNK_EVENTS, Chunk, MAGIC, MAX_CHUNK_BYTES, Signature, VERSION, api_of};
use crate::event::{Event, Time};
use anyhow::{Context, Result, bail, ensure};
use cutrace_wire::api::Api;
use rustc_hash::FxHashMap;
use std::io::{ErrorKind, Read};
use std::ops::ControlFlow;

pub struct Reader<R> {
    input: R,
    signatures: FxHashMap<u16, (Signature, &'static Api)>,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self> {
        let mut header = Vec::new();
        input.by_ref().take(12).read_to_end(&mut header)?;
        let Some(Ok(version)) = header.strip_prefix(MAGIC).map(<[u8; 4]>::try_from) else {
            bail!("it is not a cutrace trace file")
        };
        let version = u32::from_le_bytes(version);
        ensure!(version == VERSION, "it has trace format version {version}, and this cutrace reads version {VERSION}");
        Ok(Self { input, signatures: FxHashMap::default() })
    }

    /// Gives `visit` every event up to the last whole chunk. Returns why that is not the whole run, if it is not.
    pub fn for_each(mut self, mut visit: impl FnMut(Time, &Event) -> ControlFlow<()>) -> Option<String> {
        loop {
            let (chunk, distinct) = match self.next_chunk() {
                Ok(next) => next,
                Err(error) => return Some(format!("{error}")),
            };
            let mut time: Time = 0;
            for (position, delay) in chunk.order.into_iter().zip(chunk.delays) {
                time = time.wrapping_add_signed(delay);
                let event = &distinct[position as usize];
                if visit(time, event).is_break() || matches!(event, Event::End) {
                    return None;
                }
            }
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.input.read_exact(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("it ends before the run did"),
            other => Ok(other?),
        }
    }

    fn next_chunk(&mut self) -> Result<(Chunk, Vec<Event>)> {
        const DAMAGED: &str = "it is damaged";
        let mut length = [0; 4];
        self.read(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= MAX_CHUNK_BYTES, DAMAGED);
        let mut packed = vec![0; length];
        self.read(&mut packed)?;
        let plain = zstd::bulk::decompress(&packed, MAX_CHUNK_BYTES).context(DAMAGED)?;
        let mut chunk: Chunk = postcard::from_bytes(&plain).context(DAMAGED)?;

        for signature in chunk.signatures.drain(..) {
            let api = Api::find(signature.symbol.as_bytes());
            let api =
                api.with_context(|| format!("it holds {}, which only a newer cutrace knows", signature.symbol))?;
            self.signatures.insert(signature.id, (signature, api));
        }
        let (mut rest, mut distinct) = (chunk.distinct.as_slice(), Vec::new());
        while !rest.is_empty() {
            let mut event;
            (event, rest) = postcard::take_from_bytes(rest).context("it is damaged, or from a newer cutrace")?;
            if let Some(id) = api_of(&event) {
                let (signature, api) = self.signatures.get(&id.0).context(DAMAGED)?;
                signature.translate(api, &mut event);
            }
            distinct.push(event);
            ensure!(distinct.len() <= CHUNK_EVENTS, DAMAGED);
        }
        ensure!(chunk.order.iter().all(|position| (*position as usize) < distinct.len()), DAMAGED);
        Ok((chunk, distinct))
    }
}
