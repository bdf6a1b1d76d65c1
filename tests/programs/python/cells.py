"""Runs two cells as IPython does: their source is only in linecache, and each statement is compiled by itself."""

import ast
import linecache

CELLS = {
    "/nowhere/ipykernel_7/1.py": "import wrapper\ntoken = 'a secret'\ndef drop(block):\n    wrapper.free(block)  # é\n",
    "<ipython-input-2-5c1e>": "block = wrapper.allocate(64)\nwrapper.free(block)\n\ndrop(block)\n",
    "<ipython-input-3-77aa>": "other = wrapper.allocate(8)\n" + "wrapper.free(None)\n" * 8 + "wrapper.free(other)\n" * 2,
}
names = {}
for file, source in CELLS.items():
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)  # noqa: S102
