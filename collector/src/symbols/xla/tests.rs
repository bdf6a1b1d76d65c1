//! Tests on the texts of JAX 0.11.2.
