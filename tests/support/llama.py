"""SmolLM2-135M-Instruct behind the real `llama-server`, with or without a PEFT LoRA adapter.

python tests/support/llama.py [ADAPTER_FOLDER]    # prints the base URL, and serves until Ctrl-C
"""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import free_port, running

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scout-guard-tests"


@contextmanager
def llama_server(adapter=None, *options):
    """The base URL of a server on one thread. It answers to any model name."""
    with _serving(adapter, options) as (url, _):
        yield url


@contextmanager
def _serving(adapter, options):
    port = free_port()
    command = ["llama-server", "--model", _cached_model(), "--host", "127.0.0.1", "--port", port]
    command += ["--offline", "--threads", 1, "--parallel", 1, "--ctx-size", 4096]
    command += ["--flash-attn", "off", *options]  # Slower on a CPU.
    with TemporaryDirectory() as scratch:
        if adapter:
            _convert_adapter(Path(adapter), converted := Path(scratch, "adapter.gguf"))
            command += ["--lora", converted]
        root = f"http://127.0.0.1:{port}"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with running(command, f"{root}/health", **quiet) as process:
            yield f"{root}/v1", process


def _cached_model():
    """Converted again whenever this file changes."""
    file = _CACHE / f"smollm2-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}.gguf"
    if not file.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=_CACHE) as scratch:
            _convert_model(unfinished := Path(scratch, file.name))
            unfinished.replace(file)
    return file


def _convert_model(target):
    import gguf

    config = _published_json("config.json")
    with _writing(target) as writer:
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
        _add_tokenizer(writer, config)
        for name, weights in _tensors(_published("model.safetensors"), config):
            kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
            writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)


def _add_tokenizer(writer, config):
    from gguf import TokenType

    tokenizer = _published_json("tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [TokenType.CONTROL if t in control else TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(_published_json("tokenizer_config.json")["chat_template"])


def _convert_adapter(folder, target):
    """Plain LoRA only: no rsLoRA, DoRA or saved modules."""
    from gguf import GGUFType, Keys

    alpha = json.loads((folder / "adapter_config.json").read_bytes())["lora_alpha"]
    tensors = _tensors(folder / "adapter_model.safetensors", _published_json("config.json"))
    with _writing(target) as writer:
        writer.add_type(GGUFType.ADAPTER)
        writer.add_string(Keys.Adapter.TYPE, "lora")
        writer.add_float32(Keys.Adapter.LORA_ALPHA, alpha)
        for name, weights in tensors:
            writer.add_tensor(name, weights)


def _tensors(file, config):
    """A model's or an adapter's weights, under llama.cpp's names and in its row order."""
    import gguf
    from safetensors.torch import load_file

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for key, tensor in load_file(file).items():
        path = key.removeprefix("base_model.model.").removesuffix(".weight")
        module, _, factor = path.partition(".lora_")
        if module.endswith(("q_proj", "k_proj")) and factor != "A":
            # Rotary pairs are half a head apart in transformers, and adjacent in llama.cpp.
            tensor = tensor.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        suffix = f".lora_{factor.lower()}" if factor else ""
        yield f"{names.get_name(module)}.weight{suffix}", tensor.float().numpy()


@contextmanager
def _writing(target):
    from gguf import GGUFWriter

    writer = GGUFWriter(target, arch="llama")
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _published(name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(MODEL, name))


def _published_json(name):
    return json.loads(_published(name).read_bytes())


if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else None
    with suppress(KeyboardInterrupt), _serving(folder, ()) as (base_url, server):
        print(base_url, flush=True)
        server.wait()
