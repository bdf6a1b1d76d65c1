//! Reads the types of a kernel's parameters from the host's debug information.
//!
//! nvcc launches a kernel through a generated function, `__device_stub_` and then the kernel's mangled name, which takes
//! the same parameters. It is in the compilation unit that the launch call came from.

use super::declaration::{TEXTURE_TYPES, texture_parameters};
use crate::event::{Address, Content, Kernel, Pointee, Slot};
use cutrace_wire::record::MAX_PARAMETER_BYTES;
use gimli::{
    AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, LittleEndian, Unit, UnitOffset, UnitSectionOffset,
};
use object::{Object, ObjectSection};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

type Bytes = EndianSlice<'static, LittleEndian>;
type Entry = DebuggingInformationEntry<Bytes>;

const STUB: &str = "__device_stub_";
/// Deeper nesting than this is taken for a cycle in damaged information.
const MAX_DEPTH: usize = 48;

#[derive(Default)]
pub struct KernelTypes {
    modules: Vec<(PathBuf, OnceCell<Option<Module>>)>,
}

struct Module {
    dwarf: Dwarf<Bytes>,
    units: RangeMap<u64, UnitSectionOffset>,
    stubs: FxHashMap<UnitSectionOffset, Option<Stubs>>,
}

struct Stubs {
    unit: Unit<Bytes>,
    by_kernel: BTreeMap<String, UnitOffset>,
    /// The host functions that stand for the kernels, and every other function in the unit.
    functions: FxHashMap<&'static str, UnitOffset>,
}

impl KernelTypes {
    pub fn add_module(&mut self, path: PathBuf) {
        self.modules.push((path, OnceCell::new()));
    }

    /// The slots of each parameter, where its type is known.
    pub fn find(&mut self, kernel: &Kernel, callers: &[Address]) -> Option<Vec<Option<Vec<Slot>>>> {
        callers.iter().filter(|_| !kernel.parameters.is_empty()).find_map(|caller| {
            let (path, module) = self.modules.get_mut(caller.module?.0 as usize)?;
            module.get_or_init(|| Module::open(path));
            module.get_mut()?.as_mut()?.find(kernel, caller.offset.saturating_sub(1))
        })
    }
}

impl Module {
    /// Reads a module's debug information, whose sections then stay in memory for the rest of the run.
    fn open(path: &Path) -> Option<Self> {
        let (_, data) = super::image::debug_file(path)?;
        object::File::parse(&*data).ok()?.has_debug_symbols().then_some(())?;
        let file = object::File::parse(&**Box::leak(Box::new(data))).ok()?;
        let dwarf = Dwarf::load(|id| {
            let bytes = match file.section_by_name(id.name()).and_then(|section| section.uncompressed_data().ok()) {
                Some(Cow::Borrowed(bytes)) => bytes,
                Some(Cow::Owned(bytes)) => bytes.leak(),
                None => &[],
            };
            gimli::Result::Ok(Bytes::new(bytes, LittleEndian))
        })
        .ok()?;
        let (mut units, mut headers) = (RangeMap::new(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            let Ok(mut ranges) = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit)) else { continue };
            while let Ok(Some(range)) = ranges.next() {
                // The linker leaves discarded copies of inline functions at address 0.
                if 0 < range.begin && range.begin < range.end {
                    units.insert(range.begin..range.end, header.offset());
                }
            }
        }
        Some(Self { dwarf, units, stubs: FxHashMap::default() })
    }

    fn find(&mut self, kernel: &Kernel, address: u64) -> Option<Vec<Option<Vec<Slot>>>> {
        let offset = *self.units.get(&address)?;
        let stubs = self.stubs.entry(offset).or_insert_with(|| Stubs::read(&self.dwarf, offset)).as_ref()?;
        // The stub of an `extern "C"` kernel has the name that the kernel would have had in C++.
        let as_cpp = format!("_Z{}{}", kernel.name.len(), kernel.name);
        let plain = || stubs.by_kernel.range(as_cpp.clone()..).next().filter(|(name, _)| name.starts_with(&as_cpp));
        let stub = *stubs.by_kernel.get(&kernel.name).or_else(|| Some(plain()?.1))?;
        let types = Types { dwarf: &self.dwarf, unit: &stubs.unit };
        let parameters = types.children(stub, &[gimli::DW_TAG_formal_parameter])?;
        (parameters.len() == kernel.parameters.len()).then_some(())?;
        let mut layouts: Vec<_> = parameters.iter().map(|entry| types.parameter(entry)).collect();
        let textures =
            stubs.functions.get(kernel.name.as_str()).and_then(|function| types.declared_textures(*function));
        let textures = textures.filter(|textures| textures.len() == layouts.len()).unwrap_or_default();
        for (layout, _) in layouts
            .iter_mut()
            .zip(textures)
            .filter(|(layout, is_texture)| *is_texture && layout.as_ref().is_some_and(Vec::is_empty))
        {
            *layout = Some(vec![Slot { offset: 0, content: Content::Texture }]);
        }
        Some(layouts)
    }
}

impl Stubs {
    fn read(dwarf: &Dwarf<Bytes>, offset: UnitSectionOffset) -> Option<Self> {
        let unit = dwarf.unit(dwarf.unit_header(gimli::DebugInfoOffset(offset.0)).ok()?).ok()?;
        let (types, mut entries, mut by_kernel) = (Types { dwarf, unit: &unit }, unit.entries(), BTreeMap::new());
        let mut functions = FxHashMap::default();
        while let Ok(Some(entry)) = entries.next_dfs() {
            let Some(name) = (entry.tag() == gimli::DW_TAG_subprogram).then(|| types.name(entry)).flatten() else {
                continue;
            };
            match name.strip_prefix(STUB) {
                Some(kernel) => by_kernel.entry(kernel.into()).or_insert(entry.offset()),
                None => functions
                    .entry(types.text(entry.attr_value(gimli::DW_AT_linkage_name)).unwrap_or(name))
                    .or_insert(entry.offset()),
            };
        }
        Some(Self { unit, by_kernel, functions })
    }
}

struct Types<'a> {
    dwarf: &'a Dwarf<Bytes>,
    unit: &'a Unit<Bytes>,
}

/// A type without its qualifiers and aliases. `entry` is `None` for `void`.
struct UnqualifiedType {
    entry: Option<Entry>,
    is_const: bool,
    is_texture: bool,
}

fn number(entry: &Entry, attribute: gimli::DwAt) -> Option<u32> {
    entry.attr_value(attribute)?.udata_value()?.try_into().ok()
}

impl Types<'_> {
    fn text(&self, value: Option<AttributeValue<Bytes>>) -> Option<&'static str> {
        self.dwarf.attr_string(self.unit, value?).ok()?.to_string().ok()
    }

    fn name(&self, entry: &Entry) -> Option<&'static str> {
        self.text(entry.attr_value(gimli::DW_AT_name))
    }

    fn declared_textures(&self, function: UnitOffset) -> Option<Vec<bool>> {
        let (entry, header) = (self.unit.entry(function).ok()?, self.unit.line_program.as_ref()?.header());
        let AttributeValue::FileIndex(index) = entry.attr_value(gimli::DW_AT_decl_file)? else { return None };
        let file = header.file(index)?;
        let parts = [self.unit.comp_dir.map(AttributeValue::String), file.directory(header), Some(file.path_name())];
        let path: PathBuf = parts.into_iter().filter_map(|part| self.text(part)).collect();
        texture_parameters(
            &path,
            number(&entry, gimli::DW_AT_decl_line)? as usize,
            self.name(&entry)?.split('<').next()?,
        )
    }

    fn children(&self, parent: UnitOffset, tags: &[gimli::DwTag]) -> Option<Vec<Entry>> {
        let mut tree = self.unit.entries_tree(Some(parent)).ok()?;
        let (mut children, mut found) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            found.extend(tags.contains(&child.entry().tag()).then(|| child.entry().clone()));
        }
        Some(found)
    }

    fn type_of(&self, entry: &Entry) -> Option<UnqualifiedType> {
        let (mut is_const, mut is_texture, mut reference) = (false, false, entry.attr_value(gimli::DW_AT_type));
        for _ in 0..MAX_DEPTH {
            let entry = match reference {
                None => return Some(UnqualifiedType { entry: None, is_const, is_texture }),
                Some(AttributeValue::UnitRef(offset)) => self.unit.entry(offset).ok()?,
                Some(_) => return None,
            };
            match entry.tag() {
                gimli::DW_TAG_const_type => is_const = true,
                gimli::DW_TAG_typedef => {
                    is_texture |= self.name(&entry).is_some_and(|name| TEXTURE_TYPES.contains(&name));
                }
                gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type => {}
                _ => return Some(UnqualifiedType { entry: Some(entry), is_const, is_texture }),
            }
            reference = entry.attr_value(gimli::DW_AT_type);
        }
        None
    }

    /// The stub takes a struct by reference where the kernel takes it by value.
    fn parameter(&self, entry: &Entry) -> Option<Vec<Slot>> {
        let declared = self.type_of(entry)?.entry.filter(|declared| declared.tag() == gimli::DW_TAG_reference_type);
        self.slots(declared.as_ref().unwrap_or(entry), 0, 0)
    }

    /// The slots of whatever type `owner` has, or `None` if that type cannot be read.
    fn slots(&self, owner: &Entry, offset: u32, depth: usize) -> Option<Vec<Slot>> {
        let UnqualifiedType { entry, is_texture, .. } = self.type_of(owner)?;
        let entry = entry.filter(|entry| depth < MAX_DEPTH && entry.attr(gimli::DW_AT_declaration).is_none())?;
        let mut slots = Vec::new();
        match entry.tag() {
            _ if is_texture => slots.push(Slot { offset, content: Content::Texture }),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                slots.extend(self.pointer(&entry).map(|content| Slot { offset, content }));
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                for member in self.children(entry.offset(), &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance])? {
                    // Static members and bit fields have no location.
                    if let Some(at) = number(&member, gimli::DW_AT_data_member_location) {
                        slots.extend(self.slots(&member, offset.checked_add(at)?, depth + 1)?);
                    }
                }
            }
            gimli::DW_TAG_union_type | gimli::DW_TAG_array_type => {
                let end = offset.checked_add(self.size(&entry)?)?.min(MAX_PARAMETER_BYTES as u32);
                let words = (offset.checked_next_multiple_of(8)?..end).step_by(8);
                slots.extend(words.map(|offset| Slot { offset, content: Content::Unknown }));
            }
            _ => {}
        }
        Some(slots)
    }

    fn size(&self, entry: &Entry) -> Option<u32> {
        number(entry, gimli::DW_AT_byte_size).or_else(|| {
            let element = number(&self.type_of(entry)?.entry?, gimli::DW_AT_byte_size)?;
            let length = |range: &Entry| {
                number(range, gimli::DW_AT_count).or_else(|| number(range, gimli::DW_AT_upper_bound)?.checked_add(1))
            };
            self.children(entry.offset(), &[gimli::DW_TAG_subrange_type])?
                .iter()
                .try_fold(element, |size, range| size.checked_mul(length(range)?))
        })
    }

    /// `None` for a pointer to a function.
    fn pointer(&self, entry: &Entry) -> Option<Content> {
        let UnqualifiedType { entry, is_const, .. } = self.type_of(entry)?;
        let to = match entry.as_ref().map(|entry| (entry.tag(), number(entry, gimli::DW_AT_byte_size))) {
            Some((gimli::DW_TAG_subroutine_type, _)) => return None,
            None | Some((gimli::DW_TAG_base_type, Some(1))) => Pointee::Untyped,
            Some((gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type, _)) => Pointee::Plain,
            Some(_) => Pointee::Structured,
        };
        Some(Content::Pointer { to, writable: !is_const })
    }
}
