//! NCCL's unique id holds an address and a secret, so only its hash is recorded.

use cutrace_wire::nccl::UNIQUE_ID_WORDS;
use siphasher::sip::SipHasher24;

/// It must never change, since the ranks of a job may be traced by different releases.
#[cold]
pub fn digest(word_at: impl FnMut(usize) -> u64) -> u64 {
    let id: [u64; UNIQUE_ID_WORDS] = std::array::from_fn(word_at);
    SipHasher24::new().hash(id.map(u64::to_le_bytes).as_flattened())
}
