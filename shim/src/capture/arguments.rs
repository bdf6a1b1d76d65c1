//! Reads a call's arguments as its line in the table describes them.

use super::call::Call;
use super::{scalars, unique_id};
use crate::cuda::driver::Driver;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::api::{Field, Role, Source};
use cutrace_wire::record::{Builder, MAX_LIST_ELEMENTS, MAX_TEXT_BYTES, Part};
use cutrace_wire::status::Status;

pub struct ArgumentReader<'a> {
    pub call: Call,
    pub memory: &'a mut MemoryReader,
}

/// The arguments of a launch, or of a kernel's node, that say what it works on. Those that the call lacks are 0.
#[derive(Clone, Copy)]
#[cfg_attr(windows, expect(dead_code, reason = "only Linux has --values"))]
pub struct KernelArguments {
    pub kernel: u64,
    pub params: u64,
    pub extra: u64,
    pub stream: u64,
    pub grid_x: u64,
}

impl<'a> ArgumentReader<'a> {
    /// For a call that has not run yet or has failed, so that its pointers may be bad.
    #[inline]
    pub fn checked(call: Call, memory: &'a mut MemoryReader) -> Self {
        // SAFETY: the call is in progress, so the thread is in its caller's frame.
        unsafe { memory.begin(call.caller().stack_pointer) };
        Self { call, memory }
    }

    /// # Safety
    /// `call` must have succeeded, which shows that its pointers are good.
    #[inline]
    pub unsafe fn after_success(call: Call, memory: &'a mut MemoryReader) -> Self {
        // SAFETY: only what the table says that the call reads or writes is asked for.
        unsafe { memory.begin_unchecked() };
        Self { call, memory }
    }

    /// The value of `fields[index]`, or 0 if it is unreadable or another member of its union is in use.
    /// `element` is the address of the list element that the fields describe, if they describe one.
    #[inline]
    #[unsafe(link_section = ".text$hot")]
    fn read(&mut self, fields: &[Field], index: usize, element: Option<u64>) -> u64 {
        let field = &fields[index];
        if let Some((tag, selected)) = field.only_if
            && self.read_tag(fields, tag, element) != selected
        {
            return 0;
        }
        let (narrow, call) = (field.role.is_narrow(), self.call);
        // SAFETY: the fields are from the call's own line in the table, so it has their words.
        let argument = |word: u8| unsafe { call.argument_unchecked(word.into()) };
        match field.source {
            Source::Argument { word, shift } => {
                let value = argument(word) >> shift;
                if narrow { value & 0xffff_ffff } else { value }
            }
            Source::Behind { word, offset } => {
                let base = element.unwrap_or_else(|| argument(word));
                let address = if base == 0 { 0 } else { base.wrapping_add(offset.into()) };
                let value = if narrow { self.memory.half(address).map(u64::from) } else { self.memory.word(address) };
                value.unwrap_or(0)
            }
            Source::Constant(value) => value.into(),
            Source::Digest { word, is_behind: false } => unique_id::digest(|at| argument(word + at as u8)),
            Source::Digest { word, is_behind: true } => {
                unique_id::digest(|at| self.memory.word(argument(word).wrapping_add(8 * at as u64)).unwrap_or(0))
            }
            Source::Scalar { word, reads_value } => scalars::facts(argument(word), reads_value, self.memory).0,
            Source::Range => self.ask_driver(self.call.api().inputs, Driver::bytes_from),
            Source::ReadsPageable => self.ask_driver(
                fields.iter().position(|field| field.role == Role::Device).unwrap_or(0),
                Driver::reads_pageable,
            ),
            Source::PrimaryActive => self.ask_driver(0, Driver::primary_is_active),
        }
    }

    #[inline(never)]
    fn read_tag(&mut self, fields: &[Field], index: usize, element: Option<u64>) -> u64 {
        self.read(fields, index, element)
    }

    #[cold]
    fn ask_driver(&mut self, field: usize, question: fn(&Driver, u64) -> u64) -> u64 {
        let subject = self.field(field);
        self.call.driver().map_or(0, |driver| question(driver, subject))
    }

    #[inline]
    pub fn field(&mut self, index: usize) -> u64 {
        self.call.plain_input(index).unwrap_or_else(|| self.read(self.call.api().fields, index, None))
    }

    /// The value of the first field whose role is `wanted`.
    pub fn find(&mut self, wanted: impl Fn(Role) -> bool) -> Option<u64> {
        self.call.api().fields.iter().position(|field| wanted(field.role)).map(|index| self.field(index))
    }

    /// `None` unless the call is given a kernel.
    pub fn kernel_arguments(&mut self) -> Option<KernelArguments> {
        let fields = self.call.plan().kernel.as_ref()?;
        let kernel = fields.handles.into_iter().map(|at| self.field(at.into())).find(|handle| *handle != 0)?;
        let [params, extra, stream, grid_x] = [fields.params, fields.extra, fields.stream, fields.grid_x]
            .map(|at| at.map_or(0, |at| self.field(at.into())));
        Some(KernelArguments { kernel, params, extra, stream, grid_x })
    }

    #[inline]
    pub fn inputs(&mut self, builder: &mut Builder) {
        builder.extend((0..self.call.api().inputs).map(|index| self.field(index)));
    }

    #[inline]
    pub fn outputs(&mut self, status: Status, builder: &mut Builder) {
        let api = self.call.api();
        for index in api.inputs..api.fields.len() {
            builder.push(if status.is_ok() { self.field(index) } else { 0 });
        }
    }

    pub fn texts(&mut self, builder: &mut Builder) {
        for (index, field) in self.call.api().fields.iter().enumerate() {
            if field.role == Role::Text {
                let address = self.field(index);
                builder.text(Part::Text, index as u32, self.memory.c_string(address, MAX_TEXT_BYTES));
            }
        }
    }

    pub fn lists(&mut self, builder: &mut Builder) {
        for (index, list) in self.call.api().lists.iter().enumerate() {
            let (base, count) = (self.field(list.pointer), (self.field(list.count) as usize).min(MAX_LIST_ELEMENTS));
            if base == 0 || count == 0 {
                continue;
            }
            let words = builder.part_words(Part::List, index as u32, count * list.element.len() * 8);
            for (at, element) in words.chunks_mut(list.element.len()).enumerate() {
                let address = base.wrapping_add((at * list.stride) as u64);
                for (field, word) in element.iter_mut().enumerate() {
                    *word = self.read(list.element, field, Some(address));
                }
            }
        }
    }
}
