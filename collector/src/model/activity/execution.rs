//! What happens when a piece of work runs.

use super::clock::Stamp;
use super::contents::find_dangling;
use super::work::{Access, AccessRole, Work};
use super::{Activity, Setting};
use crate::event::Pointee;
use crate::model::{Call, Certainty, Class, Fact, Object, Origin, Region};
use cutrace_wire::api::{Memory, Side};
use std::rc::Rc;

/// The driver gives the addresses of an allocation this large back to the system when it is freed.
const UNMAPPED_WHEN_FREED: u64 = 16 << 20;

/// How a piece of work is being run.
#[derive(Clone, Copy)]
pub struct Run {
    pub stamp: Stamp,
    pub is_replay: bool,
    pub is_staged: bool,
    /// The most that can be claimed about its arguments.
    pub certainty: Certainty,
}

impl Activity {
    pub(super) fn run(&mut self, work: &Rc<Work>, run: Run, at: &Setting<'_>) {
        for (index, access) in work.accesses.iter().enumerate() {
            let certainty = access.certainty.max(run.certainty);
            let Some(object) = self.resolve(work, index, certainty, run, at) else { continue };
            if !object.class.needs_release() && object.class != Class::Memory(Memory::Global) {
                continue;
            }
            if work.kernel.is_some() {
                if access.writes() {
                    object.note_writer(at.site);
                }
                self.follow_pointers(work, index, &object, certainty, run.stamp, at);
            } else if run.is_replay
                && let AccessRole::Transfer(Side::Dst, region) = access.role
            {
                object.overwrite(&region);
            }
            if certainty != Certainty::OnFault {
                let touch = access.touch(work, at.site, run.stamp);
                self.touch(&object, super::Touch { is_staged: run.is_staged, certainty, ..touch });
            }
        }
    }

    /// The live object that an access reaches now.
    fn resolve(
        &mut self,
        work: &Rc<Work>,
        index: usize,
        mut certainty: Certainty,
        run: Run,
        at: &Setting<'_>,
    ) -> Option<Rc<Object>> {
        let (access, origin) = (&work.accesses[index], || Origin::Work(work.clone(), index));
        let now = || at.objects.memory(access.address).filter(|object| object.death().is_none()).cloned();
        let Some(object) = &access.object else {
            let now = now();
            if now.is_none()
                && (access.is_host || work.kernel.is_some() && self.variables.contains_key(&access.address))
            {
                let fact = Fact::Host { origin: origin(), address: access.address };
                // A struct often holds a buffer's host copy beside the device's, for the host alone to use.
                if matches!(access.role, AccessRole::Argument(word) if word.member.is_some()) {
                    self.suspect(at.site, certainty, fact, run.stamp);
                } else {
                    self.observe_work(at.site, certainty, fact, run.stamp);
                }
            }
            return now;
        };
        let Some(death) = object.death().filter(|death| death.step < at.step) else { return Some(object.clone()) };
        let now = now();
        // A copy that runs at once is judged by its arguments.
        if work.kernel.is_some() || run.is_replay {
            let ends_here = |other: &Access| {
                other.object.as_ref().is_some_and(|other| other.death().is_none() && other.end() == access.address)
            };
            let may_be_host = object.size >= UNMAPPED_WHEN_FREED && self.reads_pageable;
            if now.is_some() || may_be_host || (work.kernel.is_some() && work.accesses.iter().any(ends_here)) {
                certainty = Certainty::OnFault;
            }
            if certainty <= Certainty::Likely {
                object.remembered.set(true);
            }
            self.observe_work(
                at.site,
                certainty,
                Fact::Dead { origin: origin(), object: object.clone(), death },
                run.stamp,
            );
        }
        now
    }

    fn follow_pointers(
        &mut self,
        work: &Rc<Work>,
        index: usize,
        object: &Rc<Object>,
        certainty: Certainty,
        stamp: Stamp,
        at: &Setting<'_>,
    ) {
        let access = &work.accesses[index];
        let pointee = access.pointee();
        if pointee != Pointee::Plain && matches!(object.class, Class::Memory(_)) && object.may_hold_unseen_pointers() {
            self.last_unseen_reach = at.step;
        }
        if !object.holds_pointers() {
            return;
        }
        if pointee == Pointee::Plain {
            // The kernel takes it for numbers, and may store numbers there.
            if access.writes() {
                object.overwrite(&Region::linear(access.address, u64::MAX));
            }
            return;
        }
        if work.shape == [[1; 3]; 2] && access.writes() {
            let others =
                work.accesses.iter().filter_map(|other| other.object.as_ref()).filter(|other| *other != object);
            for other in others {
                object.doubt_pointers_replaceable_by(other);
            }
        }
        if let Some((found, paths)) = find_dangling(object, access.address, at.objects, self.changes) {
            let typed = if pointee == Pointee::Structured { Certainty::Certain } else { Certainty::Possible };
            let fact = Fact::Dangling { origin: Origin::Work(work.clone(), index), paths };
            self.observe_work(at.site, certainty.max(typed).max(found), fact, stamp);
        }
    }

    /// What a copy or a memset does to the contents of its targets. One in a graph only may do it, at some time.
    pub(super) fn move_contents(&mut self, work: &Work, call: &Call, in_graph: bool, at: &Setting<'_>) {
        let side = |wanted| {
            work.accesses
                .iter()
                .filter(move |access| matches!(access.role, AccessRole::Transfer(side, _) if side == wanted))
        };
        let uploaded = call.uploaded();
        for [_, value] in uploaded.map_or(&[][..], |(words, _)| words) {
            if let Some(target) = at.objects.memory(*value) {
                target.usage.borrow_mut().is_exposed = true;
            }
        }
        let mut sources = side(Side::Src);
        for target in side(Side::Dst) {
            let source = sources.next();
            let from = source.and_then(|source| source.object.as_ref().zip(source.region()));
            let to = target.object.as_ref().filter(|object| object.death().is_none()).zip(target.region());
            if let Some((from, _)) = from.filter(|_| !in_graph && to.is_none_or(|(to, _)| to.class.is_host_memory())) {
                self.check_written(from, at);
            }
            let Some((object, region)) = to else { continue };
            if region.end > object.end() {
                object.usage.borrow_mut().writers = None;
            }
            match (uploaded, from) {
                _ if in_graph => {
                    object.usage.borrow_mut().is_written = true;
                    object.usage.borrow_mut().is_graph_target = true;
                    if source.is_some() {
                        object.lose_track_of_pointers();
                    }
                }
                (Some((words, is_whole)), _) => {
                    object.overwrite(&region);
                    object.upload(region.start, words, at.objects, at.site, at.step);
                    if !is_whole {
                        object.lose_track_of_pointers();
                    }
                }
                (None, Some((from, source))) => object.copy_from(&region, from, &source),
                (None, None) => {
                    object.overwrite(&region);
                    if source.is_some() {
                        object.lose_track_of_pointers();
                    }
                }
            }
            self.changes += u64::from(object.holds_pointers());
        }
    }

    fn check_written(&mut self, object: &Rc<Object>, at: &Setting<'_>) {
        if object.is_private() && !object.usage.borrow().is_written && !at.by_library {
            let certainty = if self.last_unseen_reach > object.born { Certainty::Possible } else { Certainty::Certain };
            self.observe(at.site, certainty, Fact::Unwritten { object: object.clone() });
        }
    }
}
