//! What a finding says about the driver's core dump.

use super::evidence::dim3;
use crate::event::CoreDump;
use crate::text::{demangle, shorten};

pub fn dump_notes(dump: &CoreDump) -> Vec<String> {
    let kernel =
        dump.kernel.as_ref().map(|name| format!(" of kernel `{}`", shorten(&demangle(name)))).unwrap_or_default();
    let place = match (&dump.problem, dump.block.zip(dump.threads)) {
        (Some(problem), _) => format!("the core dump does not say where: {problem}"),
        (_, None) => format!("the faulting warp{kernel} had already exited, so the dump has no block and no thread"),
        (_, Some((block, [first, _]))) if dump.exception.is_none() => {
            format!("the dump shows thread {}, block {}{kernel} still running", dim3(first), dim3(block))
        }
        (_, Some((block, [first, last]))) if first == last => {
            format!("in thread {}, block {}{kernel}", dim3(first), dim3(block))
        }
        (_, Some((block, [first, last]))) => {
            format!("in one or more of threads {} to {}, block {}{kernel}", dim3(first), dim3(last), dim3(block))
        }
    };
    let lacks_lines = dump.problem.is_none() && dump.source.iter().all(|symbol| symbol.line.is_none());
    let lines = lacks_lines.then(|| "the dump has no device source line; compile with -lineinfo".into());
    [place]
        .into_iter()
        .chain(lines)
        .chain([format!("to see more: cuda-gdb -ex 'target cudacore {}'", dump.path)])
        .collect()
}
