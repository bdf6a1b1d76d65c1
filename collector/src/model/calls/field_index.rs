//! What the model needs to know of a call's fields, worked out once so that no call has to search them.

use cutrace_wire::api::{APIS, Api, Kind, Memory, Role};
use std::sync::LazyLock;

pub struct FieldIndex {
    /// The fields that may name an object.
    pub referring: Vec<usize>,
    pub streams: Vec<usize>,
    /// The axes of a launch's grid, and those of its block.
    pub shape: [[Option<usize>; 3]; 2],
    /// A successful call can create, release or reveal an object.
    pub changes_objects: bool,
}

impl FieldIndex {
    pub fn of(api: &Api) -> &'static Self {
        static ALL: LazyLock<Vec<FieldIndex>> = LazyLock::new(|| APIS.iter().map(FieldIndex::new).collect());
        &ALL[usize::from(api.id.0)]
    }

    fn new(api: &Api) -> Self {
        use Role::*;
        let roles = || api.fields.iter().map(|field| field.role).enumerate();
        let with = |wanted: fn(Role) -> bool| roles().filter(|(_, role)| wanted(*role)).map(|(at, _)| at).collect();
        let find = |wanted| roles().position(|(_, role)| role == wanted);
        let mut all = api.fields.iter().chain(api.lists.iter().flat_map(|list| list.element));
        Self {
            referring: with(|role| {
                matches!(
                    role,
                    Use(_) | Destroy(_) | Kernel | Free(_) | Src(_) | Dst(_) | Pointer | Alloc(Memory::Registered)
                )
            }),
            streams: with(|role| role == Use(Kind::Stream)),
            shape: [Grid, Block].map(|role| [0, 1, 2].map(|axis| find(role(axis)))),
            changes_objects: all.any(|field| matches!(field.role, New(_) | Alloc(_) | Get(_) | Destroy(_) | Free(_))),
        }
    }
}
