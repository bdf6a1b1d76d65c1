"""Small models from transformers, with random weights. They need a real GPU.

Usage: models.py NAME [--deterministic], or --list.

All are correct but `offloaded_cache`, where transformers prefetches without waiting for its offload.
Two runs of `compiled` can differ though they print the same loss: Inductor sums the embedding's gradient with atomics.
"""

import sys
import tempfile

import torch
import transformers

WORDS = 256


def llama():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 3, "num_attention_heads": 4}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=WORDS, **sizes)).cuda()


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=WORDS, n_embd=64, n_layer=2, n_head=4)).cuda()


def bert():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=WORDS, **sizes)).cuda()


def t5():
    config = transformers.T5Config(vocab_size=WORDS, d_model=64, d_ff=128, num_layers=2, num_heads=4, decoder_start_token_id=0)
    return transformers.T5ForConditionalGeneration(config).cuda()


def tokens(rows=4):
    return torch.randint(3, WORDS, (rows, 32))


def train(model, batches=None, dtype=None):
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(enabled=dtype == torch.half)
    for batch in batches or [tokens() for _ in range(4)]:
        on_device = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            loss = model(input_ids=on_device, labels=on_device).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    print(loss.item())


def generate(model, **options):
    print(model.eval().generate(tokens(2).cuda(), max_new_tokens=8, pad_token_id=0, **options).shape)


def training():
    for make in llama, gpt2, bert, t5:
        train(make())


def generation():
    for make in llama, gpt2, t5:
        for options in {}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 3}:
            generate(make(), **options)


def mixed_precision():
    train(bert(), dtype=torch.half)
    train(llama(), dtype=torch.bfloat16)


def data_loader():
    train(gpt2(), torch.utils.data.DataLoader(tokens(32), 4, num_workers=2, pin_memory=True))


def data_parallel():
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        train(torch.nn.parallel.DistributedDataParallel(llama(), bucket_cap_mb=0.1))
        torch.distributed.destroy_process_group()


def compiled():
    train(torch.compile(gpt2()))


def graphs():
    generate(llama(), cache_implementation="static", compile_config=transformers.CompileConfig(mode="reduce-overhead"))


def offloaded_cache():
    generate(llama(), cache_implementation="offloaded")


ALL = [training, generation, mixed_precision, data_loader, data_parallel, compiled, graphs, offloaded_cache]

if __name__ == "__main__":
    torch.manual_seed(0)
    if "--deterministic" in sys.argv:
        torch.use_deterministic_algorithms(True)
    programs = {program.__name__: program for program in ALL}
    print(*programs) if sys.argv[1] == "--list" else programs[sys.argv[1]]()
