//! C++ functions that build their result in the caller's memory. Its address is their first argument, and they return it.

/// Defines such a function, whose first parameter is that address.
macro_rules! returning_in_memory {
    ($function:item) => {
        $function
    };
}
pub(crate) use returning_in_memory;

/// Calls such a function, at the address `$function`.
macro_rules! call_returning_in_memory {
    (@any $argument:expr) => { _ };
    ($function:expr, $result:expr $(, $argument:expr)*) => {
        std::mem::transmute::<
            usize,
            unsafe extern "C-unwind" fn(usize $(, call_returning_in_memory!(@any $argument))*) -> usize,
        >($function)($result $(, $argument)*)
    };
}
pub(crate) use call_returning_in_memory;
