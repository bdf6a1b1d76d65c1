//! How a higher layer sees what the recorder reads.

pub trait Observer {
    /// Whether it needs every kernel's parameters, and every upload searched to its end for pointers. Both cost time.
    fn follows_pointers(&self) -> bool;

    /// Whether it needs those of the launch that has just returned on this thread.
    fn needs_parameters(&self) -> bool;

    /// A kernel has been given these parameter words.
    fn kernel_parameters(&self, words: &[u64]);
}
