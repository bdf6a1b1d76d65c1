//! What a kernel's name says about how it treats NaNs and infinities.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelRole {
    /// It writes a constant that the program chose, and computes nothing.
    Fills,
    /// It computes, and also writes constants such as the infinities of a mask.
    Masks,
    /// It copies, selects or converts elements.
    Moves,
    /// Each element of its result depends on one element of each input, and each of those is used once.
    Pointwise,
    /// It turns the order of its inputs into integers.
    Decides,
    /// It looks for the overflows that loss scaling causes on purpose.
    ChecksOverflow,
}

/// Whether `name`, in lower case, contains any of the `words`, which are separated by spaces.
pub fn has_word(name: &str, words: &str) -> bool {
    let name = name.to_lowercase();
    words.split(' ').any(|word| name.contains(word))
}

/// Whether a framework's kernel of this name moves or selects elements, without computing anything from them.
pub fn only_moves(kernel: &str) -> bool {
    has_word(kernel, "copy transpose index gather scatter where masked_fill triu flip roll_ take concatenate")
}

/// The role of a framework's kernel that does one operator's work.
pub fn of_operator(kernel: &str) -> Option<KernelRole> {
    if has_word(kernel, "fill") { Some(KernelRole::Fills) } else { only_moves(kernel).then_some(KernelRole::Moves) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_is_unrolled_is_not_taken_for_a_roll() {
        assert!(only_moves("_ZN2at6native16roll_cuda_kernelIfEEvPKT_PS2_llllll"));
        assert!(!only_moves("_ZN2at6native27unrolled_elementwise_kernelINS0_15CUDAFunctor_addIfEEEEviT_"));
    }
}
