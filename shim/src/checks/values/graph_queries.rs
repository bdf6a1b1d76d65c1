//! Lists a graph's nodes and edges for the program, without the scans that were captured or put into it.
//!
//! A program may take the second node to be its second kernel, and give that node other parameters.

use crate::checks::checked_call::CheckedCall;
use crate::checks::device::kernel::OwnKernel;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallResult, result_of};
use crate::os;
use crate::os::interruptions::DeferredSignals;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};

const KERNEL_NODE: u32 = 0;

/// The two nodes, and a `CUgraphEdgeData`.
type Edge = [u64; 3];

/// Answers such a query about a graph that has scans. Whatever the driver would refuse is left to it.
pub fn answer(call: &CheckedCall) -> Option<Status> {
    let arrays = match call.api.symbol {
        "cuGraphGetNodes" | "cuGraphGetRootNodes" => 1,
        "cuGraphGetEdges" => 2,
        "cuGraphGetEdges_v2" => 3,
        _ => return None,
    };
    let (cuda, graph) = (&call.driver.device_api, call.argument(0));
    let (nodes, scans) = nodes_of(cuda, graph).ok().filter(|(_, scans)| !scans.is_empty())?;
    let edges = || edges_of(cuda, graph).ok().map(|edges| without(edges, &scans));
    let rows: Vec<Edge> = match call.api.name {
        "cuGraphGetNodes" => nodes.into_iter().map(|node| [node, 0, 0]).collect(),
        "cuGraphGetRootNodes" => {
            let dependents: FxHashSet<u64> = edges()?.into_iter().map(|[_, to, _]| to).collect();
            nodes.into_iter().filter(|node| !dependents.contains(node)).map(|node| [node, 0, 0]).collect()
        }
        _ => edges()?,
    };
    let count = Some(call.argument(arrays + 1)).filter(|count| os::is_writable(*count))? as *mut usize;
    // SAFETY: the program has given room for the count, and for that many elements in each array that is not null.
    unsafe {
        // Without arrays, the program only asks for the count.
        let room = if call.argument(1) == 0 { usize::MAX } else { count.read_unaligned() };
        for column in (0..arrays).filter(|column| call.argument(1) != 0 && call.argument(column + 1) != 0) {
            let array = call.argument(column + 1) as *mut u64;
            (0..room).for_each(|at| array.add(at).write_unaligned(rows.get(at).map_or(0, |row| row[column])));
        }
        count.write_unaligned(rows.len().min(room));
    }
    Some(Status::SUCCESS)
}

/// The program's nodes in the driver's order, and the scans.
fn nodes_of(cuda: &DeviceApi, graph: u64) -> CallResult<(Vec<u64>, Vec<u64>)> {
    // SAFETY: with a null array, the driver only counts.
    let mut nodes = vec![0; result_of(|count| unsafe { cuda.get_nodes(graph, std::ptr::null_mut(), count) })?];
    // SAFETY: the array has that length.
    unsafe { cuda.get_nodes(graph, nodes.as_mut_ptr(), &mut nodes.len()) }?;
    let is_scan = |node: u64| {
        result_of(|kind| cuda.get_node_type(node, kind)).is_ok_and(|kind| kind == KERNEL_NODE)
            && result_of(|kernel| cuda.get_kernel_node(node, kernel))
                .is_ok_and(|[function, ..]| OwnKernel::is_one(function))
    };
    // This spares each node's question its two system calls.
    let _signals = DeferredSignals::begin();
    Ok(nodes.into_iter().partition(|node| !is_scan(*node)))
}

pub fn edges_of(cuda: &DeviceApi, graph: u64) -> CallResult<Vec<Edge>> {
    let null = std::ptr::null_mut();
    // SAFETY: with null arrays, the driver only counts.
    let mut count = result_of(|count| unsafe { cuda.get_edges(graph, null, null, null, count) })?;
    // The driver refuses arrays with room for nothing.
    if count == 0 {
        return Ok(Vec::new());
    }
    let [mut from, mut to, mut data] = [(); 3].map(|()| vec![0; count]);
    // SAFETY: each array has that length.
    unsafe { cuda.get_edges(graph, from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count) }?;
    Ok((0..count).map(|at| [from[at], to[at], data[at]]).collect())
}

/// Joins what each scan follows to what follows it.
fn without(edges: Vec<Edge>, scans: &[u64]) -> Vec<Edge> {
    let mut before: FxHashMap<u64, Vec<u64>> = scans.iter().map(|scan| (*scan, Vec::new())).collect();
    for [from, to, _] in &edges {
        before.entry(*to).and_modify(|nodes| nodes.push(*from));
    }
    let mut joined = Vec::new();
    // In a graph of XLA's, the program's own edge runs beside each scan.
    let mut known: FxHashSet<_> = edges.iter().map(|[from, to, _]| (*from, *to)).collect();
    for [from, to, data] in edges.into_iter().filter(|[_, to, _]| !before.contains_key(to)) {
        let mut sources = vec![from];
        while let Some(source) = sources.pop() {
            match before.get(&source) {
                Some(earlier) => sources.extend(earlier),
                None if source == from || known.insert((source, to)) => joined.push([source, to, data]),
                None => {}
            }
        }
    }
    joined
}
