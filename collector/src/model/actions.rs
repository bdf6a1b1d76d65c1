//! Made-up functions, such as "pool free", for the places where a report points at something that is not a call.

use cutrace_wire::api::{Api, ApiId, Effect, Layer};
use cutrace_wire::pool::PoolChange;

static ALLOCATION: Api = action("pool allocation");
static FREE: Api = action("pool free");
static HEAP: Api = action("heap registration");
static UNKNOWN: Api = action("a call that only a newer cutrace knows");
pub static HOST_ACCESS: Api = action("host access");

/// An action is not in the table of calls, so no record can name it and no `Call` may be made from it.
const fn action(name: &'static str) -> Api {
    Api {
        id: ApiId(u16::MAX),
        symbol: name,
        name,
        family: ApiId(u16::MAX),
        layer: Layer::Runtime,
        effect: Effect::None,
        query: false,
        probe: false,
        per_thread: false,
        stack_words: 0,
        inputs: 0,
        fields: &[],
        lists: &[],
    }
}

/// The function or the action with this symbol.
pub fn api_named(symbol: &str) -> &'static Api {
    let action = || [&ALLOCATION, &FREE, &HEAP, &HOST_ACCESS].into_iter().find(|action| action.symbol == symbol);
    Api::find(symbol.as_bytes()).or_else(action).unwrap_or(&UNKNOWN)
}

pub fn pool_action(change: &PoolChange) -> &'static Api {
    match change {
        PoolChange::Allocated(_) | PoolChange::Refused(_) | PoolChange::Typed { .. } | PoolChange::Resized { .. } => {
            &ALLOCATION
        }
        PoolChange::Freed { .. } | PoolChange::HeapReset { .. } | PoolChange::HeapUnregistered { .. } => &FREE,
        PoolChange::HeapRegistered { .. } => &HEAP,
    }
}
