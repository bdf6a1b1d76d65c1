//! The launches that are not known to have finished, and so may be behind a fault.

use super::assertion_site::AssertionSite;
use super::assertions::Assertions;
use super::graphs::{Graph, Graphs, Item};
use super::objects::ObjectId;
use super::observations::{Fault, History, Suspect};
use super::order::{Clock, Position, StreamOrder};
use super::site::CallSite;
use super::suspicion::suspicion;
use super::work::Work;
use crate::event::{Catalog, KernelId, StackId};
use cutrace_wire::marks;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// Progress marks cannot tell more launches apart than this, and the driver lets far fewer wait on one stream.
const MAX_LAUNCHES: usize = marks::SLOTS;

type KernelAndStack = (Option<StackId>, Option<KernelId>);

pub enum Launched {
    Kernel(Rc<Work>),
    /// The launch of a graph, with the executable graph if the trace saw it made.
    Graph(Option<ObjectId>),
}

impl Launched {
    fn work(&self) -> Option<&Rc<Work>> {
        if let Self::Kernel(work) = self { Some(work) } else { None }
    }

    fn kernel(&self) -> Option<KernelId> {
        self.work()?.kernel
    }
}

/// The progress mark that `--pinpoint` has put after a launch.
struct Mark {
    number: u32,
    /// The launch, and all the work that is ordered before it.
    clock: Clock,
}

struct Launch {
    site: CallSite,
    position: Position,
    launched: Launched,
    mark: Option<Box<Mark>>,
}

pub struct UnfinishedLaunch<'a> {
    pub site: CallSite,
    pub position: Position,
    pub kernel: Option<KernelId>,
    pub is_graph: bool,
    /// All the work that is ordered before the launch. It is kept only for a launch with a progress mark.
    clock: Option<&'a Clock>,
}

impl UnfinishedLaunch<'_> {
    /// A launch without a progress mark may have finished after all.
    pub fn has_mark(&self) -> bool {
        self.clock.is_some()
    }

    pub fn follows(&self, other: Position) -> bool {
        other.queue == self.position.queue && other.seq < self.position.seq
            || self.clock.is_some_and(|clock| clock.includes(other))
    }
}

/// An executable graph with launches in the list.
#[derive(Default)]
struct LaunchedGraph {
    launches: usize,
    /// The graph's nodes, if it has been destroyed since its launch.
    destroyed: Option<Rc<Graph>>,
}

#[derive(Default)]
pub struct InFlight {
    /// Each launch waits for its kernel, as under `CUDA_LAUNCH_BLOCKING`.
    pub launches_block: bool,
    launches: VecDeque<Launch>,
    graphs: FxHashMap<ObjectId, LaunchedGraph>,
    total: u64,
    latest: Clock,
    /// The launches that were dropped from a full list.
    dropped: Clock,
    /// The last launch to finish of each kernel from each stack. A graph has no work here. The objects in these are never
    /// looked up.
    last_finished: FxHashMap<KernelAndStack, Option<Rc<Work>>>,
    has_seen_marks: bool,
}

impl InFlight {
    /// How many launches there have been, finished or not.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The latest launch on each stream.
    pub fn latest(&self) -> &Clock {
        &self.latest
    }

    /// Adds a launch, and drops the oldest ones if they have finished.
    pub fn add(
        &mut self,
        launched: Launched,
        site: CallSite,
        position: Position,
        mark: Option<u32>,
        order: &StreamOrder,
    ) {
        while let Some(finished) =
            self.launches.pop_front_if(|launch| self.launches_block || order.is_finished(launch.position))
        {
            self.uncount(&finished);
            let work = if let Launched::Kernel(work) = finished.launched { Some(work) } else { None };
            self.last_finished.insert((finished.site.stack, work.as_ref().and_then(|work| work.kernel)), work);
        }
        if self.launches.len() == MAX_LAUNCHES
            && let Some(oldest) = self.launches.pop_front()
        {
            self.dropped.advance(oldest.position);
            self.uncount(&oldest);
        }
        if let Launched::Graph(Some(graph)) = launched {
            self.graphs.entry(graph).or_default().launches += 1;
        }
        let mark = mark.map(|number| Box::new(Mark { number, clock: order.clock(position).clone() }));
        self.launches.push_back(Launch { site, position, launched, mark });
        self.latest.advance(position);
        self.total += 1;
    }

    /// A graph that is destroyed goes on running, so its kernels stay suspects.
    pub fn keep_destroyed_graph(&mut self, id: ObjectId, graph: Rc<Graph>) {
        if let Some(launched) = self.graphs.get_mut(&id) {
            launched.destroyed = Some(graph);
        }
    }

    /// The device has stopped, and all progress marks but these were reached.
    pub fn finish_marks_other_than(&mut self, unreached: &[u32], order: &mut StreamOrder) {
        order.finish(&self.reached(unreached));
        self.has_seen_marks = true;
    }

    /// The launches that have not finished, oldest first, and the work that progress marks show to have finished. This
    /// changes nothing, so it can be asked while the device still runs.
    pub fn unfinished(&self, unreached: &[u32], order: &StreamOrder) -> (Vec<UnfinishedLaunch<'_>>, Clock) {
        let reached = self.reached(unreached);
        let is_finished = |position| order.is_finished(position) || reached.includes(position);
        let launches =
            self.launches.iter().filter(|launch| !is_finished(launch.position)).map(|launch| UnfinishedLaunch {
                site: launch.site,
                position: launch.position,
                kernel: launch.launched.kernel(),
                is_graph: launch.launched.work().is_none(),
                clock: launch.mark.as_deref().map(|mark| &mark.clock),
            });
        (launches.collect(), reached)
    }

    /// The work that has finished if the streams have reached all progress marks but these.
    fn reached(&self, unreached: &[u32]) -> Clock {
        let (unreached, mut reached) = (FxHashSet::from_iter(unreached), Clock::default());
        let marks = self.launches.iter().filter_map(|launch| launch.mark.as_deref());
        marks.filter(|mark| !unreached.contains(&mark.number)).for_each(|mark| reached.join(&mark.clock));
        reached
    }

    /// A fault at this moment, as far as the launches tell. `kernel` is the mangled name that a core dump gives.
    pub fn fault(
        &self,
        kernel: Option<&str>,
        assertions: &Assertions,
        order: &StreamOrder,
        graphs: &Graphs,
        catalog: &Catalog,
        reads_pageable: bool,
    ) -> Fault {
        let running = self.running(order);
        let (mut suspects, mut indices) = (Vec::<Suspect>::new(), FxHashMap::default());
        for &Launch { site, ref launched, .. } in running.iter().copied() {
            let kernel = launched.kernel();
            let at = *indices.entry((site.stack, kernel)).or_insert(suspects.len());
            if at == suspects.len() {
                suspects.push(self.suspect(site, launched, graphs, catalog, reads_pageable));
            } else if kernel.is_some() {
                let (known, later) = (&mut suspects[at], self.suspect(site, launched, graphs, catalog, reads_pageable));
                let order = |it: &Suspect| (it.stray.is_none(), it.stray, it.history);
                if order(&later) < order(known) {
                    *known = Suspect { site: known.site, launches: known.launches, ..later };
                }
            }
            suspects[at].launches += 1;
        }
        let is_in_dump =
            |work: &Work| work.kernel.and_then(|id| catalog.kernel(id)).is_some_and(|it| Some(&*it.name) == kernel);
        let asserting = assertions.distinct().first().map(AssertionSite::of);
        let is_kernel_known = narrow(&mut suspects, is_in_dump)
            || asserting.is_some_and(|site| narrow(&mut suspects, |work| site.is_in(work, catalog)));
        Fault {
            site: None,
            error: None,
            dump: None,
            assertions: assertions.distinct().to_vec(),
            failed_threads: assertions.failed_threads(),
            suspects,
            is_kernel_known,
            running: running.iter().map(|launch| launch.position.seq).collect(),
            is_pinpointed: self.has_seen_marks && running.iter().all(|launch| launch.mark.is_some()),
            is_partial: !order.is_all_finished(&self.dropped),
        }
    }

    /// The objects that the launches were given.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let kernels = self.launches.iter().filter_map(|launch| launch.launched.work());
        let destroyed = self.graphs.values().filter_map(|graph| graph.destroyed.as_deref());
        kernels.flat_map(|work| work.objects()).chain(destroyed.flat_map(Graph::objects))
    }

    fn suspect(
        &self,
        site: CallSite,
        launched: &Launched,
        graphs: &Graphs,
        catalog: &Catalog,
        reads_pageable: bool,
    ) -> Suspect {
        let works = self.kernels(launched, graphs);
        let kernel = launched.kernel();
        let (history, stray) = match self.last_finished.get(&(site.stack, kernel)) {
            Some(None) => (History::Repeated, None),
            finished => {
                let each = works
                    .iter()
                    .map(|work| suspicion(work, finished.and_then(Option::as_deref), catalog, reads_pageable));
                each.min_by_key(|(_, stray)| (stray.is_none(), *stray)).unwrap_or((History::NeverFinished, None))
            }
        };
        Suspect { site, launches: 0, works, history, stray, step: None, bad_value: None }
    }

    fn uncount(&mut self, launch: &Launch) {
        if let Launched::Graph(Some(graph)) = launch.launched
            && let Entry::Occupied(mut entry) = self.graphs.entry(graph)
        {
            entry.get_mut().launches -= 1;
            if entry.get().launches == 0 {
                entry.remove();
            }
        }
    }

    /// The launches that may be running. One that waits for a launch whose mark was not reached has not begun.
    fn running(&self, order: &StreamOrder) -> Vec<&Launch> {
        let (mut running, mut blocking) = (Vec::new(), Vec::<Position>::new());
        for launch in self.launches.iter().filter(|launch| !order.is_finished(launch.position)) {
            let waits_for = |other: &Position| {
                other.queue == launch.position.queue
                    || launch.mark.as_deref().is_some_and(|mark| mark.clock.includes(*other))
            };
            if !blocking.iter().any(waits_for) {
                running.push(launch);
                if self.has_seen_marks && launch.mark.is_some() {
                    blocking.push(launch.position);
                }
            }
        }
        running
    }

    fn kernels(&self, launched: &Launched, graphs: &Graphs) -> Vec<Rc<Work>> {
        let graph = match launched {
            Launched::Kernel(work) => return vec![work.clone()],
            Launched::Graph(id) => {
                id.and_then(|id| graphs.get(id).or_else(|| self.graphs.get(&id)?.destroyed.as_ref()))
            }
        };
        let works = graph.into_iter().flat_map(|graph| graph.items()).filter_map(Item::work);
        works.filter(|work| work.kernel.is_some()).cloned().collect()
    }
}

/// Keeps only the kernels that `is_named`, if there are any, and returns whether there are.
fn narrow(suspects: &mut Vec<Suspect>, is_named: impl Fn(&Work) -> bool) -> bool {
    if !suspects.iter().flat_map(|suspect| &suspect.works).any(|work| is_named(work)) {
        return false;
    }
    for suspect in suspects.iter_mut() {
        suspect.works.retain(|work| is_named(work));
    }
    suspects.retain(|suspect| !suspect.works.is_empty());
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{create, kernel, site, stream};
    use crate::model::objects::Objects;
    use crate::model::site::Seq;
    use cutrace_wire::api::Kind;

    fn suspects(in_flight: &InFlight, order: &StreamOrder) -> Vec<Suspect> {
        in_flight.fault(None, &Assertions::default(), order, &Graphs::default(), &Catalog::default(), false).suspects
    }

    #[test]
    fn progress_marks_leave_the_first_unfinished_launch_of_a_stream() {
        let (mut in_flight, mut order) = (InFlight::default(), StreamOrder::default());
        for seq in 1..=3 {
            let position = order.enqueue(stream(1), Seq(seq));
            in_flight.add(Launched::Kernel(kernel(0).into()), site(seq), position, Some(seq as u32), &order);
        }
        assert_eq!(suspects(&in_flight, &order).len(), 3);
        in_flight.finish_marks_other_than(&[2, 3], &mut order);
        assert_eq!(suspects(&in_flight, &order).iter().map(|suspect| suspect.site.time).collect::<Vec<_>>(), [2]);
    }

    #[test]
    fn a_destroyed_graph_is_kept_for_as_long_as_it_may_be_running() {
        let (mut in_flight, mut order, mut graph) = (InFlight::default(), StreamOrder::default(), Graph::default());
        let id = create(&mut Objects::default(), Kind::GraphExec, 8).id;
        graph.add(None, vec![Item::Work(kernel(7).into())], Vec::new());
        in_flight.add(Launched::Graph(Some(id)), site(1), order.enqueue(stream(1), Seq(1)), None, &order);
        in_flight.keep_destroyed_graph(id, graph.into());
        assert_eq!(suspects(&in_flight, &order)[0].works[0].kernel, kernel(7).kernel);

        order.finish_all();
        in_flight.add(Launched::Graph(None), site(2), order.enqueue(stream(1), Seq(2)), None, &order);
        assert!(in_flight.graphs.is_empty());
    }
}
