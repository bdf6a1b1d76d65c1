//! Python stacks and generated files for tests.

use crate::event::{Address, Catalog, Event, Module, ModuleId, PYTHON_MODULE, Symbol};

/// The frames from which PyTorch calls the code that it has generated for `gate`.
pub const FORWARD: [(&str, &str, u32); 4] = [
    ("forward", "/v/site-packages/torch/_functorch/aot_autograd.py", 1),
    ("_fn", "/v/site-packages/torch/_dynamo/eval_frame.py", 1),
    ("gate", "train.py", 7),
    ("main", "train.py", 20),
];

/// The path of a generated file that has `text`, and the folder that keeps it.
pub fn generated_file(text: &str) -> (String, tempfile::TempDir) {
    let folder = tempfile::Builder::new().prefix("torchinductor_").tempdir().unwrap();
    let path = crate::os::portable_path(folder.path().join("cxy.py").to_str().unwrap());
    std::fs::write(&path, text).unwrap();
    (path, folder)
}

pub fn catalog_with_stack(frames: &[(&str, &str, u32)]) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.learn(&Event::Module(Module { path: PYTHON_MODULE.into() }));
    let addresses: Vec<_> =
        (0..frames.len() as u64).map(|offset| Address { module: Some(ModuleId(0)), offset }).collect();
    for (address, &(function, file, line)) in addresses.iter().zip(frames) {
        let symbol = Symbol {
            function: Some(function.into()),
            file: Some(file.into()),
            line: Some(line).filter(|line| *line > 0),
        };
        catalog.learn(&Event::Symbols(*address, vec![symbol]));
    }
    catalog.learn(&Event::Stack(addresses));
    catalog
}
