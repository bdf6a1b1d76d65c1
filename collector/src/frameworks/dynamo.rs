//! What a stack tells of a call in a function that `torch.compile` has compiled.
//!
//! One kernel may stand for many of that function's lines, and the function's frame is always at its first line. So the
//! line that called the function leads. The generated code says which of the function's values a kernel computes.

use super::python::PythonFrame;
use crate::text::file_name;

/// The name of the function that Dynamo makes for what follows a break in a graph starts like this.
const RESUMED: &str = "torch_dynamo_resume_in_";

/// The position of the user's innermost frame, if that only calls a compiled graph. The frames are innermost first.
pub fn compiled_function(frames: &[PythonFrame<'_>], is_users: fn(&str) -> bool) -> Option<usize> {
    let at = frames.iter().position(|frame| is_users(frame.file))?;
    let [.., graph, wrapper] = &frames[..at] else { return None };
    (file_name(wrapper.file) == "eval_frame.py" && file_name(graph.file) == "aot_autograd.py").then_some(at)
}

/// Whether the caller of this frame is an earlier part of the same compiled function.
pub fn is_resumed(frame: &PythonFrame<'_>) -> bool {
    frame.function.rsplit('.').next().is_some_and(|name| name.starts_with(RESUMED))
}

/// The names of the variables and operations that the call on this line of a generated file was compiled from.
///
/// Their comment is above the call. Between them, the code only looks up the stream and works out the kernel's size.
pub fn nodes_in_comment(text: &str, line: usize) -> Option<Vec<String>> {
    const START: &str = " Source Nodes: [";
    let prepares = |line: &str| line.contains(" = get_raw_stream(") || line.contains("numel = ");
    let above: Vec<_> = text.lines().take(line.checked_sub(1)?).map(str::trim).collect();
    let mut comments =
        above.into_iter().rev().skip_while(|line| prepares(line)).take_while(|line| line.starts_with('#'));
    let (names, _) = comments.find_map(|comment| comment.split_once(START))?.1.split_once(']')?;
    (!names.is_empty()).then(|| names.split(", ").map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_counts_only_for_the_call_below_it() {
        let text = "\
            # Topologically Sorted Source Nodes: [hidden, mul], Original ATen: [aten.sqrt, aten.mul]
            triton_poi_fused_mul_sqrt_0_xnumel = 4*s0
            stream0 = get_raw_stream(0)
            triton_poi_fused_mul_sqrt_0.run(arg0_1, buf0, triton_poi_fused_mul_sqrt_0_xnumel, stream=stream0)
            buf1 = empty_strided_cuda((4, ), (1, ), torch.float32)
            # Unsorted Source Nodes: [], Original ATen: [aten.mm]
            extern_kernels.mm(buf0, arg1_1, out=buf1)";
        let nodes = |line| nodes_in_comment(text, line).map(|names| names.join(" "));
        assert_eq!([nodes(0), nodes(4), nodes(5), nodes(7)], [None, Some("hidden mul".into()), None, None]);
    }
}
