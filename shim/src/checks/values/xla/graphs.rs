//! Puts scans into the graphs that XLA builds, and keeps them aimed at what their nodes are given.
//!
//! A graph stays as XLA made it until it is instantiated. Then each node gets a scan that all its successors wait for, since
//! they may reuse its buffers. XLA's own edges stay, but a programmatic one lets nothing start early past a scan.

use super::work::Work;
use crate::checks::values::graph_queries::edges_of;
use crate::checks::values::scanner::Scanner;
use crate::checks::values::scans::Scans;
use crate::cuda::functions::{CallResult, result_of};
use cutrace_wire::values::{ScannedArray, Unscanned};
use rustc_hash::FxHashMap;

/// A node of ours, and the number that it reports under.
#[derive(Clone, Copy)]
pub struct ScanNode {
    handle: u64,
    pub number: u64,
}

#[derive(Clone)]
pub struct Node {
    handle: u64,
    pub work: Work,
    /// What `work` consists of, if it is a child graph that has been moved in. XLA updates those nodes one by one.
    parts: Vec<(u64, Work)>,
    pub look: Option<ScanNode>,
    /// `None` until the graph is instantiated.
    pub scan: Option<ScanNode>,
}

enum Content {
    Work(Node),
    /// The bodies of a conditional node, or a child graph that has been moved in.
    Graphs(Vec<u64>),
}

#[derive(Default)]
pub struct Template {
    /// In the order in which they were added, which XLA's edges follow.
    contents: Vec<Content>,
    /// The work that a capture has added. The handles of its nodes are not known.
    pub captured: Vec<Work>,
}

#[derive(Default)]
pub struct Executable {
    /// With those of the graphs inside it.
    pub nodes: Vec<Node>,
    places: FxHashMap<u64, usize>,
    /// Why some of its work has no scan.
    pub gap: Option<Unscanned>,
}

#[derive(Default)]
pub struct Graphs {
    templates: FxHashMap<u64, Template>,
    pub executables: FxHashMap<u64, Executable>,
}

impl Template {
    pub fn add_work(&mut self, handle: u64, work: Work, parts: Vec<(u64, Work)>) {
        self.contents.push(Content::Work(Node { handle, work, parts, look: None, scan: None }));
    }

    pub fn add_graphs(&mut self, graphs: Vec<u64>) {
        self.contents.push(Content::Graphs(graphs));
    }

    fn nodes(&mut self) -> impl Iterator<Item = &mut Node> {
        self.contents.iter_mut().filter_map(|content| if let Content::Work(node) = content { Some(node) } else { None })
    }

    /// Gives each node the scans that it lacks, and aims the others anew.
    fn add_scans(&mut self, graph: u64, scanner: &Scanner, scans: &Scans) -> CallResult {
        let cuda = &scanner.driver.device_api;
        let (mut before, mut after) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for [from, to, _] in edges_of(cuda, graph)? {
            before.entry(to).or_default().push(from);
            after.entry(from).or_default().push(to);
        }
        let add = |arrays: &[ScannedArray], after: &[u64], before: &[u64]| {
            let number = scans.next_number();
            // SAFETY: `after` has that many nodes, and the description lasts for the call.
            let handle = scanner.as_node(number, arrays, |kernel| unsafe {
                result_of(|node| cuda.add_kernel_node(node, graph, after.as_ptr(), after.len(), kernel))
            })?;
            // SAFETY: each list has one node.
            before.iter().try_for_each(|next| unsafe { cuda.add_edges(graph, &handle, next, 1) })?;
            Ok(ScanNode { handle, number })
        };
        let mut new_scans = FxHashMap::default();
        for node in self.nodes() {
            if node.scan.is_some() {
                // SAFETY: the description lasts for the call.
                node.aim(scanner, |handle, kernel| unsafe { cuda.set_kernel_node(handle, kernel) })?;
            } else {
                let successors = after.get(&node.handle).map_or(&[][..], Vec::as_slice);
                let scan = node.scan.insert(add(&node.work.arrays, &[node.handle], successors)?);
                new_scans.insert(node.handle, scan.handle);
            }
        }
        for node in self.nodes().filter(|node| new_scans.contains_key(&node.handle) && !node.work.looks.is_empty()) {
            let earlier = before.get(&node.handle).into_iter().flatten();
            let earlier = Vec::from_iter(earlier.map(|handle| *new_scans.get(handle).unwrap_or(handle)));
            node.look = Some(add(&node.work.looks, &earlier, &[node.handle])?);
        }
        Ok(())
    }
}

impl Node {
    /// Has `set` give each of its scans the arrays of its present work.
    fn aim(&self, scanner: &Scanner, set: impl Fn(u64, &[u64; 9]) -> CallResult) -> CallResult {
        [(self.look, &self.work.looks), (self.scan, &self.work.arrays)].into_iter().try_for_each(|(scan, arrays)| {
            scan.map_or(Ok(()), |scan| scanner.as_node(scan.number, arrays, |kernel| set(scan.handle, kernel)))
        })
    }
}

impl Executable {
    /// The node with this handle has been given `work`. If it is a part of a larger one, `merge` joins the parts anew.
    pub fn update(
        &mut self,
        executable: u64,
        handle: u64,
        work: Work,
        merge: impl Fn(&[Work]) -> Work,
        scanner: &Scanner,
    ) -> CallResult {
        let Some(node) = self.places.get(&handle).map(|at| &mut self.nodes[*at]) else {
            self.gap = Some(Unscanned::BuiltGraph);
            return Ok(());
        };
        node.work = match node.parts.iter_mut().find(|(part, _)| *part == handle) {
            Some((_, part)) => {
                *part = work;
                merge(&Vec::from_iter(node.parts.iter().map(|(_, part)| part.clone())))
            }
            None => work,
        };
        let cuda = &scanner.driver.device_api;
        // SAFETY: the description lasts for the call.
        let aimed =
            node.aim(scanner, |scan, kernel| unsafe { cuda.set_executable_kernel_node(executable, scan, kernel) });
        aimed.inspect_err(|_| self.gap = Some(Unscanned::Refused))
    }

    /// It has been updated from a graph that gives `new`. Its nodes are still known by the first graph's handles.
    pub fn replace_work(&mut self, new: Self) {
        self.gap = new.gap;
        for (node, new) in self.nodes.iter_mut().zip(new.nodes) {
            node.work = new.work;
            node.parts.iter_mut().zip(new.parts).for_each(|((_, part), (_, new))| *part = new);
            for (scan, new) in [(&mut node.look, new.look), (&mut node.scan, new.scan)] {
                *scan = scan.zip(new).map(|(scan, new)| ScanNode { number: new.number, ..scan });
            }
        }
    }
}

impl Graphs {
    pub fn template(&mut self, graph: u64) -> &mut Template {
        self.templates.entry(graph).or_default()
    }

    pub fn has_template(&self, graph: u64) -> bool {
        self.templates.contains_key(&graph)
    }

    /// Returns the work if the node is not known, as those of a child graph's copy are not.
    pub fn set_work(&mut self, handle: u64, work: Work) -> Option<Work> {
        let mut nodes = self.templates.values_mut().flat_map(Template::nodes);
        let Some(node) = nodes.find(|node| node.handle == handle) else { return Some(work) };
        node.work = work;
        None
    }

    /// All the work in `graph` and in the graphs inside it.
    pub fn works(&self, graph: u64) -> Vec<Work> {
        let Some(template) = self.templates.get(&graph) else { return Vec::new() };
        let added = template.contents.iter().flat_map(|content| match content {
            Content::Work(node) => vec![node.work.clone()],
            Content::Graphs(graphs) => graphs.iter().flat_map(|graph| self.works(*graph)).collect(),
        });
        added.chain(template.captured.iter().cloned()).collect()
    }

    /// Forgets `graph`, which has become one node of another. Returns the work of each of its own nodes.
    pub fn dissolve(&mut self, graph: u64) -> Vec<(u64, Work)> {
        let parts = self.template(graph).nodes().map(|node| (node.handle, node.work.clone())).collect();
        self.destroy_template(graph);
        parts
    }

    pub fn destroy_template(&mut self, graph: u64) {
        for content in self.templates.remove(&graph).into_iter().flat_map(|template| template.contents) {
            if let Content::Graphs(graphs) = content {
                graphs.into_iter().for_each(|graph| self.destroy_template(graph));
            }
        }
    }

    /// Adds the scans to `graph`, which is about to be instantiated, and to the graphs inside it.
    pub fn add_scans(&mut self, graph: u64, scanner: &Scanner, scans: &Scans) -> CallResult {
        let Some(template) = self.templates.get_mut(&graph) else { return Ok(()) };
        template.add_scans(graph, scanner, scans)?;
        let inner = template.contents.iter().flat_map(|content| match content {
            Content::Work(_) => &[][..],
            Content::Graphs(graphs) => graphs,
        });
        Vec::from_iter(inner.copied()).into_iter().try_for_each(|inner| self.add_scans(inner, scanner, scans))
    }

    /// What an instance of `graph` runs.
    pub fn executable_of(&self, graph: u64) -> Executable {
        let mut executable = Executable::default();
        self.gather(graph, &mut executable);
        executable
    }

    fn gather(&self, graph: u64, executable: &mut Executable) {
        let Some(template) = self.templates.get(&graph) else { return };
        if !template.captured.is_empty() {
            executable.gap = Some(Unscanned::BuiltGraph);
        }
        for content in &template.contents {
            match content {
                Content::Work(node) if node.scan.is_none() => executable.gap = Some(Unscanned::Refused),
                Content::Work(node) => {
                    let handles = node.parts.iter().map(|(part, _)| *part).chain([node.handle]);
                    executable.places.extend(handles.map(|handle| (handle, executable.nodes.len())));
                    executable.nodes.push(node.clone());
                }
                Content::Graphs(graphs) => graphs.iter().for_each(|graph| self.gather(*graph, executable)),
            }
        }
    }
}
