//! Declare stored types together with their conversions, so that writing and reading cannot disagree.
//!
//! Fields and variants are matched by name with the type in memory, which may therefore be reordered freely. If it
//! gains or loses one, the build fails here.

/// `struct Name for type::in::Memory { field: StoredType }`
macro_rules! stored_structs {
    ($($(#[$attribute:meta])* struct $name:ident $(<$life:lifetime>)? for $memory:path { $($field:ident: $stored:ty),* $(,)? })*) => {$(
        #[derive(Serialize, Deserialize)]
        $(#[$attribute])*
        pub struct $name $(<$life>)? {
            $($field: $stored),*
        }

        impl<'a> Stored<'a, $memory> for $name $(<$life>)? {
            fn store(value: &'a $memory, references: &mut References) -> Self {
                Self { $($field: Stored::store(&value.$field, references)),* }
            }

            fn load(self, context: &mut LoadContext) -> Result<$memory, DecodeError> {
                type Memory = $memory;
                Ok(Memory { $($field: self.$field.load(context)?),* })
            }
        }
    )*};
}

/// `enum Name for type::in::Memory { Unit, Tuple(name: StoredType), Struct { field: StoredType } }`
macro_rules! stored_enums {
    ($($(#[$attribute:meta])* enum $name:ident $(<$life:lifetime>)? for $memory:path {
        $($variant:ident $(($item:ident: $item_type:ty))? $({ $($field:ident: $stored:ty),* })?),* $(,)?
    })*) => {$(
        #[derive(Serialize, Deserialize)]
        $(#[$attribute])*
        pub enum $name $(<$life>)? {
            $($variant $(($item_type))? $({ $($field: $stored),* })?),*
        }

        #[allow(unused_variables, reason = "an enum without fields converts nothing")]
        impl<'a> Stored<'a, $memory> for $name $(<$life>)? {
            fn store(value: &'a $memory, references: &mut References) -> Self {
                type Memory = $memory;
                match value {$(
                    Memory::$variant $(($item))? $({ $($field),* })? => Self::$variant
                        $((Stored::store($item, references)))? $({ $($field: Stored::store($field, references)),* })?
                ),*}
            }

            fn load(self, context: &mut LoadContext) -> Result<$memory, DecodeError> {
                type Memory = $memory;
                Ok(match self {$(
                    Self::$variant $(($item))? $({ $($field),* })? => Memory::$variant
                        $(($item.load(context)?))? $({ $($field: $field.load(context)?),* })?
                ),*})
            }
        }
    )*};
}

/// Makes a function that writes a value as a record, one that reads it, and for the tests a list of the tags.
///
/// Each line is `tag => [the value in memory] { field: StoredType }`. The part in brackets is both the pattern that
/// takes the value apart and the expression that builds it.
macro_rules! record_table {
    ($memory:ty, $write:ident, $read:ident, $tags:ident;
        $($tag:literal => [$($value:tt)*] { $($field:ident: $stored:ty),* })*
    ) => {
        #[cfg(test)]
        pub const $tags: &[Tag] = &[$($tag),*];

        pub fn $write<'a>(value: &'a $memory, references: &mut References, out: &mut Vec<u8>) {
            match value {$(
                $($value)* => write_record($tag, &($(<$stored as Stored<'a, _>>::store($field, references),)*), out)
            ),*}
        }

        pub fn $read<'a>(
            tag: Tag,
            fields: &[u8],
            buffer: &'a mut Vec<u8>,
            context: &mut LoadContext,
        ) -> Result<$memory, DecodeError> {
            match tag {
                $($tag => {
                    let ($($field,)*): ($($stored,)*) = read_fields(fields, buffer)?;
                    $(let $field = $field.load(context)?;)*
                    Ok($($value)*)
                })*
                _ => Err(DecodeError::Unknown),
            }
        }
    };
}

pub(super) use {record_table, stored_enums, stored_structs};
