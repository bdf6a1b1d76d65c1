//! Decides which of a stack's Python frames are the user's.

use crate::frameworks::dynamo::{compiled_function, is_resumed};
use crate::frameworks::python::{self, PythonFrame};
use crate::frameworks::{is_generated_python, is_users_python};

/// Picks frames by their position and their content.
type Choice<'a> = &'a dyn Fn(usize, &PythonFrame<'_>) -> bool;

/// For each frame, innermost first, whether it is the user's. If none is in the user's own files, the next best stand in.
pub fn users_frames(frames: &[PythonFrame<'_>]) -> Vec<bool> {
    // What started a test runner, such as the script `bin/pytest`, says nothing about the test.
    let runner =
        frames.iter().position(PythonFrame::calls_test).or(frames.iter().position(PythonFrame::is_in_test_runner));
    let inside = runner.filter(|at| *at > 0).unwrap_or(frames.len());
    let is_outermost = |at: usize| at + 1 == inside;
    let choices: [Choice<'_>; 5] = [
        &|_, frame| is_users_python(frame.file),
        // Tests that were installed with their package.
        &|_, frame| runner.is_some() && frame.is_in_test_file(),
        // A test in a file of another name, or the program of `python -c`.
        &|at, frame| is_outermost(at) && (runner.is_some() || frame.file == python::TEXT),
        // A program that is all inside installed packages, as one run with `-m` can be.
        &|_, frame| !is_generated_python(frame.file),
        &|_, _| true,
    ];
    let mut chosen = choices.iter().map(|is_chosen| {
        frames.iter().enumerate().map(|(at, frame)| at < inside && is_chosen(at, frame)).collect::<Vec<_>>()
    });
    let mut chosen = chosen.find(|chosen| chosen.contains(&true)).unwrap_or_default();
    // The line that called a compiled function says more than that function's first line.
    if let Some(first) = compiled_function(frames, is_users_python) {
        let end = first + 1 + frames[first..].iter().take_while(|frame| is_resumed(frame)).count();
        if chosen.get(end..).is_some_and(|callers| callers.contains(&true)) {
            chosen[first..end].fill(false);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    const TORCH: (&str, &str) = ("embedding", "/v/site-packages/torch/nn/functional.py");
    const PYTEST: (&str, &str) = ("pytest_pyfunc_call", "/v/site-packages/_pytest/python.py");
    const SCRIPT: (&str, &str) = ("<module>", "/v/bin/pytest");
    const RUNPY: (&str, &str) = ("_run_code", "<frozen runpy>");

    fn users<'a>(frames: &[(&'a str, &'a str)]) -> Vec<&'a str> {
        let frames: Vec<_> = frames.iter().map(|&(function, file)| PythonFrame { function, file }).collect();
        frames.iter().zip(users_frames(&frames)).filter(|(_, is_users)| *is_users).map(|(it, _)| it.function).collect()
    }

    #[test]
    fn the_test_leads_however_pytest_was_started_and_wherever_the_test_is() {
        for start in [SCRIPT, RUNPY, ("<module>", "/home/run_tests.py")] {
            for file in ["/home/test_a.py", "/v/site-packages/a/tests/test_a.py", "/v/site-packages/a/checks.py"] {
                assert_eq!(users(&[TORCH, ("test_a", file), PYTEST, start]), ["test_a"], "{file} {start:?}");
            }
        }
        let decorator = ("wrapper", "/v/site-packages/a/testing.py");
        assert_eq!(users(&[TORCH, ("test_a", "/v/site-packages/a/test_a.py"), decorator, PYTEST, SCRIPT]), ["test_a"]);
    }

    #[test]
    fn the_users_code_under_a_test_stays_theirs() {
        let raises = ("raises", "/v/site-packages/_pytest/raises.py");
        let frames = [TORCH, ("forward", "/home/model.py"), raises, ("test_a", "/home/test_a.py"), PYTEST, SCRIPT];
        assert_eq!(users(&frames), ["forward", "test_a"]);
    }

    #[test]
    fn the_caller_of_a_compiled_function_leads_if_it_is_the_users() {
        let graph = ("forward", "/v/site-packages/torch/_functorch/aot_autograd.py");
        let wrapper = ("_fn", "/v/site-packages/torch/_dynamo/eval_frame.py");
        let [resumed, step, main] = ["torch_dynamo_resume_in_step_at_7", "step", "main"].map(|name| (name, "train.py"));
        assert_eq!(users(&[graph, wrapper, step, wrapper, main]), ["main"]);
        assert_eq!(users(&[graph, wrapper, resumed, step, wrapper, main]), ["main"]);
        assert_eq!(users(&[graph, wrapper, step, wrapper, RUNPY]), ["step"]);
        // `torch.compiler.disable` has the same wrapper.
        assert_eq!(users(&[TORCH, wrapper, step, main]), ["step", "main"]);
    }

    #[test]
    fn the_caller_of_generated_code_leads() {
        let generated = [("call", "/tmp/torchinductor_ann/xy/cxy.py"), ("forward", "<eval_with_key>.3")];
        assert_eq!(users(&[generated[0], generated[1], ("f", "<string>"), ("main", "train.py")]), ["main"]);
        assert_eq!(users(&[generated[0], TORCH, RUNPY]), ["embedding", "_run_code"]);
        assert_eq!(users(&generated), ["call", "forward"]);
        assert_eq!(users(&[TORCH, ("<module>", "<string>")]), ["<module>"]);
    }
}
