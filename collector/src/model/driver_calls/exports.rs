//! Follows the physical memory that other processes can reach, and where it is mapped.

use super::state::Device;
use crate::model::calls::Call;
use crate::model::objects::{Object, Objects};
use cutrace_wire::api::{Kind, Role};

/// Notes the physical memory that `call` exports or binds to a multicast object, if it does either.
pub fn follow_export(device: &mut Device, call: &Call, objects: &Objects) {
    if call.api.name == "cuMemExportToShareableHandle" || call.api.name.starts_with("cuMulticastBindMem") {
        for physical in call.objects(Role::Use(Kind::Physical)) {
            device.contents.share(physical);
            objects.mappings_of(physical).for_each(|mapping| device.contents.share_mapping(mapping));
        }
    }
}

/// Notes whether other processes can reach `object`, which `call` has just created.
pub fn follow_import_or_mapping(device: &mut Device, object: &Object, call: &Call) {
    match call.api.name {
        "cuMemImportFromShareableHandle" => device.contents.share(object.id),
        "cuMemMap" if call.object(Role::Use(Kind::Physical)).is_none_or(|id| device.contents.is_shared(id)) => {
            device.contents.share_mapping(object);
        }
        _ => {}
    }
}
