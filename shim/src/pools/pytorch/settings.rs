//! What the environment tells PyTorch's allocator.

pub fn is_switched_off() -> bool {
    std::env::var("PYTORCH_NO_CUDA_MEMORY_CACHING").is_ok_and(|value| value != "0")
}
