//! The pointers that uploads put into memory, and the search through them.

use super::Contents;
use crate::model::fixtures::{allocate, release, site};
use crate::model::objects::{Object, Objects};
use crate::model::site::Seq;
use crate::model::work::{Doubt, Doubts};
use cutrace_wire::region::Region;

fn whole(object: &Object) -> Region {
    Region::linear(object.address, object.size)
}

/// Three allocations. The first has a pointer to the second at offset 8, and the second one to the third, which is freed.
fn chain() -> (Objects, Contents, [Object; 3]) {
    let (mut objects, mut contents) = (Objects::default(), Contents::default());
    let all = [0x1000, 0x2000, 0x3000].map(|address| allocate(&mut objects, address, 64));
    all.iter().for_each(|object| contents.add(object.id, false));
    for (holder, word) in [(&all[0], [8, 0x2000]), (&all[1], [0, 0x3000])] {
        contents.upload(holder, &whole(holder), &[word], &objects, (site(1), Seq(1)));
    }
    assert!(contents.pointers.find_dangling(&all[0], 0x1000, &objects).is_empty());
    release(&mut objects, &all[2]);
    contents.remove(&all[2]);
    (objects, contents, all)
}

#[test]
fn a_path_lists_each_pointer_on_the_way_to_freed_memory() {
    let (mut objects, mut contents, [outer, inner, freed]) = chain();
    let [path] = &contents.pointers.find_dangling(&outer, 0x1000, &objects)[..] else { panic!("not one path") };
    let links: Vec<_> = path.links.iter().map(|link| (link.holder.id, link.offset)).collect();
    assert_eq!((links, path.target.id, path.doubts), (vec![(outer.id, 8), (inner.id, 0)], freed.id, Doubts::NONE));

    allocate(&mut objects, 0x3000, 64);
    let paths = contents.pointers.find_dangling(&outer, 0x1000, &objects);
    assert_eq!(paths[0].doubts, Doubts::of(&[Doubt::AddressReused]));
}

#[test]
fn a_pointer_is_forgotten_when_any_byte_of_it_is_overwritten() {
    let (_, mut contents, [outer, ..]) = chain();
    contents.overwrite(outer.id, &Region::linear(0x1010, 8));
    assert!(contents.pointers.has_any(outer.id));
    contents.overwrite(outer.id, &Region::linear(0x100f, 1));
    assert!(!contents.pointers.has_any(outer.id));
}

#[test]
fn a_copy_on_the_device_carries_pointers() {
    let (mut objects, mut contents, [_, inner, freed]) = chain();
    let copy = allocate(&mut objects, 0x4000, 64);
    contents.add(copy.id, false);
    contents.copy((&copy, &whole(&copy)), (&inner, &whole(&inner)));
    assert_eq!(contents.pointers.find_dangling(&copy, 0x4000, &objects)[0].target.id, freed.id);
    assert!(contents.is_written(copy.id) && !contents.may_hold_unseen_pointers(&copy));
}
