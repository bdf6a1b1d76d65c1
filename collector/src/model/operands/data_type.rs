//! What the values of `cudaDataType` stand for. The comments give their names without the `CUDA_` in front.

use cutrace_wire::api::ScalarType;

/// The bits in one element, with both its parts if it is complex.
pub fn element_bits(data_type: u64) -> Option<u64> {
    Some(match data_type {
        16 | 18 | 33 => 4,                    // R_4I, R_4U, R_4F_E2M1
        3 | 8 | 17 | 19 | 28..=30 | 34 => 8,  // R_8I, R_8U, C_4I, C_4U, each R_8F
        2 | 7 | 9 | 14 | 20 | 22 => 16,       // R_16F, C_8I, C_8U, R_16BF, R_16I, R_16U
        0 | 6 | 10 | 12 | 15 | 21 | 23 => 32, // R_32F, C_16F, R_32I, R_32U, C_16BF, C_16I, C_16U
        1 | 4 | 11 | 13 | 24 | 26 => 64,      // R_64F, C_32F, C_32I, C_32U, R_64I, R_64U
        5 | 25 | 27 => 128,                   // C_64F, C_64I, C_64U
        _ => return None,
    })
}

/// Whether the type's name begins with `C_`.
pub fn is_complex(data_type: u64) -> bool {
    matches!(data_type, 4..=7 | 9 | 11 | 13 | 15 | 17 | 19 | 21 | 23 | 25 | 27)
}

/// How to read a scalar of this type. Only whether it is 0 matters, so any type of the same size serves.
pub fn scalar_type(data_type: u64) -> Option<ScalarType> {
    match data_type {
        0 | 10 => Some(ScalarType::Float),    // R_32F, R_32I
        1 => Some(ScalarType::Double),        // R_64F
        2 | 14 => Some(ScalarType::Half),     // R_16F, R_16BF
        4 => Some(ScalarType::ComplexFloat),  // C_32F
        5 => Some(ScalarType::ComplexDouble), // C_64F
        _ => None,
    }
}
