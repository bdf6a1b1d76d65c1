//! A launch, a copy or a memset, as the memory that it touches. It runs at once, or each time its graph is launched.

use super::clock::Stamp;
use crate::event::{Content, KernelId, Pointee};
use crate::model::signature::{Meaning, Word};
use crate::model::{Call, Certainty, Class, Object, Registry, Site};
use crate::model::{Region, shape};
use bytes::Bytes;
use cutrace_wire::api::{Kind, Memory, Side};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// No allocation lies outside this.
const DEVICE_ADDRESSES: std::ops::Range<u64> = 1 << 24..1 << 47;

const USUAL_POINTERS: usize = 8;

#[derive(Debug)]
pub struct Work {
    /// The call that queued it, or that put it in a graph.
    pub site: Site,
    pub kernel: Option<KernelId>,
    /// The grid, and the block.
    pub shape: [[u32; 3]; 2],
    pub parameters: Bytes,
    pub accesses: Vec<Access>,
}

#[derive(Debug)]
pub struct Access {
    pub address: u64,
    /// What was there when the work was made.
    pub object: Option<Rc<Object>>,
    pub role: AccessRole,
    /// That this word is a pointer at all.
    pub certainty: Certainty,
    pub is_host: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum AccessRole {
    Argument(Word),
    /// Of the library call that launched the kernel.
    Operand {
        writable: bool,
    },
    Transfer(Side, Region),
}

/// One access that has been queued.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub stamp: Stamp,
    /// The call that queued it, and the one that put it in a graph if that is another.
    pub site: Site,
    pub captured: Option<Site>,
    pub address: u64,
    /// A kernel's is not known.
    pub region: Option<Region>,
    pub writes: bool,
    /// A synchronous upload from pageable memory, whose last bytes may still be on their way.
    pub is_staged: bool,
    pub certainty: Certainty,
}

impl Access {
    pub fn writes(&self) -> bool {
        match self.role {
            AccessRole::Argument(word) => {
                !matches!(word.meaning, Meaning::Known(Content::Pointer { writable: false, .. } | Content::Texture))
            }
            AccessRole::Operand { writable } => writable,
            AccessRole::Transfer(side, _) => side == Side::Dst,
        }
    }

    pub fn region(&self) -> Option<Region> {
        match self.role {
            AccessRole::Transfer(_, region) => Some(region),
            _ => None,
        }
    }

    /// What a kernel takes the memory to hold.
    pub fn pointee(&self) -> Pointee {
        match self.role {
            AccessRole::Argument(Word { meaning: Meaning::Known(Content::Pointer { to, .. }), .. }) => to,
            AccessRole::Argument(_) => Pointee::Untyped,
            AccessRole::Operand { .. } | AccessRole::Transfer(..) => Pointee::Plain,
        }
    }

    pub fn touch(&self, work: &Work, site: Site, stamp: Stamp) -> Touch {
        let captured = (work.site.time != site.time).then_some(work.site);
        let (address, certainty) = (self.address, self.certainty);
        Touch {
            stamp,
            site,
            captured,
            address,
            region: self.region(),
            writes: self.writes(),
            is_staged: false,
            certainty,
        }
    }
}

/// What building a launch's work draws on.
pub struct Launch<'a> {
    pub objects: &'a Registry,
    pub words: &'a [Word],
    /// The untyped parameters that have held live pointers.
    pub seen_pointers: &'a mut FxHashSet<(KernelId, u32)>,
    pub context: u64,
    /// The operands of the library call that made the launch, each with whether it is written.
    pub operands: &'a [(u64, bool)],
    /// NVIDIA's kernels are passed pointers that they never use.
    pub by_library: bool,
}

impl Work {
    pub fn transfer(call: &Call, site: Site, objects: &Registry) -> Self {
        let accesses = shape::operands(call).into_iter().map(|operand| Access {
            address: operand.region.start,
            object: objects.memory(operand.region.start).filter(|object| object.born < call.step).cloned(),
            role: AccessRole::Transfer(operand.side, operand.region),
            certainty: Certainty::Certain,
            is_host: false,
        });
        Self { site, kernel: None, shape: [[0; 3]; 2], parameters: Bytes::new(), accesses: accesses.collect() }
    }

    pub fn launch(call: &Call, site: Site, kernel: KernelId, bytes: &Bytes, mut launch: Launch<'_>) -> Self {
        let (host_words, mut accesses) =
            (call.host_words(), Vec::with_capacity(launch.words.len().min(USUAL_POINTERS)));
        for word in launch.words {
            let Some(value) = bytes.get(word.offset as usize..).and_then(<[u8]>::first_chunk) else { continue };
            let is_host = host_words.checked_shr(word.offset / 8).unwrap_or(0) & 1 == 1;
            if let Some(access) = launch.argument(call, kernel, *word, u64::from_le_bytes(*value), is_host) {
                accesses.push(access);
            }
        }
        accesses.extend(launch.operands.iter().map(|&(address, writable)| Access {
            address,
            object: launch.objects.memory(address).cloned(),
            role: AccessRole::Operand { writable },
            certainty: Certainty::Certain,
            is_host: false,
        }));
        let mut shape = [[1; 3]; 2];
        for part in &call.digest.shape {
            if let Some(size) = call.field(part.field) {
                shape[usize::from(part.is_block)][part.axis] = size as u32;
            }
        }
        Self { site, kernel: Some(kernel), shape, parameters: bytes.clone(), accesses }
    }
}

impl Launch<'_> {
    #[inline(always)]
    fn argument(&mut self, call: &Call, kernel: KernelId, word: Word, address: u64, is_host: bool) -> Option<Access> {
        let is_pointer = matches!(word.meaning, Meaning::Known(Content::Pointer { .. }));
        let object = match word.meaning {
            _ if address == 0 && !is_pointer => return None,
            Meaning::Integer | Meaning::Known(Content::Texture) => {
                let texture = |kind| self.objects.handle(kind, address, self.context);
                let both = [Kind::Texture, Kind::Surface].map(texture).into_iter().flatten();
                // A program may keep a pointer in an integer, so the memory there is no longer private.
                both.min_by_key(|object| object.death().is_some()).or_else(|| self.objects.memory(address))
            }
            _ if DEVICE_ADDRESSES.contains(&address) => self.objects.memory(address),
            _ => None,
        };
        let object = object.filter(|object| object.born < call.step);
        let is_live = object.is_some_and(|object| object.death().is_none());
        let certainty = match word.meaning {
            Meaning::Integer => {
                if let Some(object) = &object {
                    object.usage.borrow_mut().is_exposed = true;
                }
                object
                    .filter(|object| is_live && matches!(object.class, Class::Handle(_)))
                    .map(|_| Certainty::Possible)?
            }
            _ if self.by_library => Certainty::OnFault,
            Meaning::Known(Content::Unknown) => Certainty::OnFault,
            Meaning::Known(_) => Certainty::Certain,
            Meaning::Untyped if is_live => {
                self.seen_pointers.insert((kernel, word.offset));
                Certainty::Likely
            }
            Meaning::Untyped if self.seen_pointers.contains(&(kernel, word.offset)) => Certainty::Likely,
            Meaning::Untyped => Certainty::Possible,
        };
        // The end of a registered range is an address in ordinary host memory.
        let is_host = is_host
            && self.objects.at(Memory::Registered, address.wrapping_sub(1)).is_none_or(|range| range.death().is_some());
        (object.is_some() || is_host || is_pointer).then(|| Access {
            address,
            object: object.cloned(),
            role: AccessRole::Argument(word),
            certainty,
            is_host,
        })
    }
}
