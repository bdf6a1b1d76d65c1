//! Reads a call's arguments as its line in the table describes them.

use crate::driver::Driver;
use crate::hook::Call;
use crate::peek::Peek;
use cutrace_wire::api::{Field, Role, Source};
use cutrace_wire::record::{Builder, MAX_LIST_ELEMENTS, MAX_TEXT_BYTES, Part};
use cutrace_wire::status::Status;

pub struct Capture<'a> {
    pub call: Call,
    pub peek: &'a mut Peek,
}

impl Capture<'_> {
    /// The value of `fields[index]`, or 0 if it is unreadable or another member of its union is in use.
    /// `element` is the address of the list element that the fields describe, if they describe one.
    #[inline]
    fn read(&mut self, fields: &[Field], index: usize, element: Option<u64>) -> u64 {
        let field = &fields[index];
        if let Some((tag, selected)) = field.only_if
            && self.read_tag(fields, tag, element) != selected
        {
            return 0;
        }
        let narrow = field.role.is_narrow();
        match field.source {
            Source::Argument { word, shift } => {
                let value = self.call.frame.word(word.into()) >> shift;
                if narrow { value & 0xffff_ffff } else { value }
            }
            Source::Behind { word, offset } => {
                let base = element.unwrap_or_else(|| self.call.frame.word(word.into()));
                let address = if base == 0 { 0 } else { base.wrapping_add(offset.into()) };
                let value = if narrow { self.peek.half(address).map(u64::from) } else { self.peek.word(address) };
                value.unwrap_or(0)
            }
            Source::Constant(value) => value.into(),
            Source::Range => self.ask_driver(self.call.binding.api.inputs, Driver::bytes_from),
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
        self.call.binding.driver.map_or(0, |driver| question(driver, subject))
    }

    #[inline]
    pub fn field(&mut self, index: usize) -> u64 {
        match self.call.binding.plan.plain_inputs().and_then(|plain| plain.get(index)) {
            Some(bits) => bits.of(self.call.frame),
            None => self.read(self.call.binding.api.fields, index, None),
        }
    }

    /// The value of the first field whose role is `wanted`.
    pub fn find(&mut self, wanted: impl Fn(Role) -> bool) -> Option<u64> {
        self.call.binding.api.fields.iter().position(|field| wanted(field.role)).map(|index| self.field(index))
    }

    #[inline]
    pub fn inputs(&mut self, builder: &mut Builder) {
        builder.extend((0..self.call.binding.api.inputs).map(|index| self.field(index)));
    }

    #[inline]
    pub fn outputs(&mut self, status: Status, builder: &mut Builder) {
        let api = self.call.binding.api;
        for index in api.inputs..api.fields.len() {
            builder.push(if status.is_ok() { self.field(index) } else { 0 });
        }
    }

    pub fn texts(&mut self, builder: &mut Builder) {
        for (index, field) in self.call.binding.api.fields.iter().enumerate() {
            if field.role == Role::Text {
                let address = self.field(index);
                builder.text(Part::Text, index as u32, self.peek.c_string(address, MAX_TEXT_BYTES));
            }
        }
    }

    pub fn lists(&mut self, builder: &mut Builder) {
        for (index, list) in self.call.binding.api.lists.iter().enumerate() {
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
