"""Ten mistakes, each planted in a small Llama from transformers. They need a real GPU.

    planted.py NAME             runs one
    planted.py --score CUTRACE  runs each under --values, and says whether its first finding is at its marked line
"""

import inspect
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import torch
from models import llama, tokens, train


def after(module, change):
    module.register_forward_hook(lambda _module, _inputs, output: change(output))


def planted(path, change):
    model = llama()
    after(model.get_submodule(path), change)
    return model


def root_of_activations():
    def root(x):
        return x.sqrt()  # BUG

    train(planted("model.layers.1.mlp.act_fn", root))


def norm_without_epsilon():
    def norm(x):
        x = x * (torch.arange(32, device="cuda") < 30)[:, None]
        return x / x.norm(dim=-1, keepdim=True)  # BUG

    train(planted("model.embed_tokens", norm))


def half_overflow():
    def widen(x):
        return x * 60000 * 60000  # BUG

    train(planted("model.layers.2.mlp.down_proj", widen), dtype=torch.half)


def all_labels_ignored():
    model, batch = llama(), tokens().cuda()
    print(model(input_ids=batch, labels=torch.full_like(batch, -100)).loss.item())  # BUG


def backward_of_a_root():
    def root(x):
        return (x * (x > 0)).sqrt()  # BUG

    train(planted("model.layers.0.mlp.up_proj", root))


def backward_of_a_hidden_branch():
    def soft(x):
        return torch.where(x < 50, x, (x * 1e4).exp())  # BUG

    train(planted("model.layers.1.self_attn.v_proj", soft))


def optimizer_without_epsilon():
    model = llama()
    optimizer = torch.optim.AdamW(model.parameters(), eps=0)
    for _ in range(4):
        batch = tokens().cuda() % 16
        optimizer.zero_grad()
        model(input_ids=batch, labels=batch).loss.backward()
        optimizer.step()  # BUG
    torch.cuda.synchronize()


def temperature_of_zero():
    logits = llama()(tokens().cuda()).logits[:, -1]
    scaled = logits / torch.zeros(4, 1, device="cuda")  # BUG
    print(torch.multinomial(scaled.softmax(-1), 1).tolist())


def compiled_logarithm():
    compress = torch.compile(lambda x: x.log() * 2)

    def call(x):
        return compress(x)  # BUG

    train(planted("model.layers.1.post_attention_layernorm", call))


def graphed_division():
    model, counts = llama(), torch.ones(4, 1, 1, device="cuda")

    def mean(x):
        return x * counts / counts  # BUG

    block, hidden = model.model.layers[0].mlp, model.model.embed_tokens(tokens().cuda()).detach()
    after(block.gate_proj, mean)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model.lm_head(block(hidden))
        with torch.cuda.graph(graph):
            chosen = model.lm_head(block(hidden)).argmax(-1)
    for step in range(4):
        counts[3] = 3 - step
        graph.replay()
        print(chosen[:, -1].tolist())


ALL = [
    root_of_activations,
    norm_without_epsilon,
    half_overflow,
    all_labels_ignored,
    backward_of_a_root,
    backward_of_a_hidden_branch,
    optimizer_without_epsilon,
    temperature_of_zero,
    compiled_logarithm,
    graphed_division,
]


def is_located(cutrace, mistake):
    source, first = inspect.getsourcelines(mistake)
    line = first + next(at for at, text in enumerate(source) if text.endswith("# BUG\n"))
    with tempfile.NamedTemporaryFile() as report:
        flags = ["--values", "--no-timeline", "-o", mistake.__name__, "--json", report.name]
        subprocess.run([cutrace, "run", *flags, "--", sys.executable, __file__, mistake.__name__], capture_output=True, check=False)
        with open(report.name) as file:
            findings = [finding for finding in json.load(file)["findings"] if finding["rule"] == "non-finite"]
    located = [any(frame["file"] == __file__ and frame["line"] == line for frame in it["stack"]) for it in findings]
    # One write, so that the threads' lines do not mix.
    sys.stdout.write(f"{'located' if located and all(located) else 'missed '} {mistake.__name__} {located}\n")
    return located and all(located)


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1] == "--score":
        with ThreadPoolExecutor() as pool:
            sys.exit(not all(list(pool.map(lambda mistake: is_located(sys.argv[2], mistake), ALL))))
    {mistake.__name__: mistake for mistake in ALL}[sys.argv[1]]()
