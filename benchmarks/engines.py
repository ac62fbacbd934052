"""The engines that `peers.py` compares, behind one interface, and their conversions."""

import json
import math
import shutil
import subprocess
from pathlib import Path
from typing import Any

from common import T5, THREADS, timed

Rows = list[list[int]]
# It must be built for this processor. A packaged one may lack AVX, and is no fair peer.
HAS_LLAMA_CPP = shutil.which("llama-bench") is not None
# What holds Numba, PyTorch, CTranslate2 and their libraries to older instructions.
HELD_TO = {
    "AVX2": {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "ATEN_CPU_CAPABILITY": "avx2",
        "CT2_FORCE_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    },
    "portable": {
        "NUMBA_CPU_NAME": "generic",
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_CBWR": "COMPATIBLE",  # SSE2; MKL_ENABLE_INSTRUCTIONS is ignored on AMD
        "ONEDNN_MAX_CPU_ISA": "SSE41",
    },
}


class Ours:
    def __init__(self, name: str, folder: Path, **options: Any) -> None:
        import decoder_nb

        self.api, self.model = (
            decoder_nb,
            decoder_nb.load(name, device="cpu", **options).model,
        )

    def write(self, prompts: Rows, n: int, beams: int, **options: Any) -> Rows:
        options |= {"max_new_tokens": n, "min_new_tokens": n, "num_beams": beams}
        return self.api.generate(self.model, prompts, **options)

    def decoding_speed(self, prompt: list[int], n: int) -> float:
        """Tokens a second in a stream, from its first token on."""
        lengths = {"max_new_tokens": n + 1, "min_new_tokens": n + 1}
        stream = self.api.stream_tokens(self.model, prompt, **lengths)
        next(stream)
        return n / timed(lambda: list(stream))

    def bytes_per_step(self) -> int:
        from decoder_nb.speed.limits import bytes_per_step

        return bytes_per_step(getattr(self.model, "decoder", self.model))

    def path(self) -> str:
        return self.api.which_path(self.model)

    def perplexity(self, ids: list[int]) -> float:
        from decoder_nb.decoding.scoring import perplexity

        return perplexity(self.model, ids)


class Transformers:
    def __init__(self, name: str, folder: Path) -> None:
        import torch
        import transformers as hf

        kind = hf.AutoModelForSeq2SeqLM if name == T5 else hf.AutoModelForCausalLM
        self.torch, self.model = torch, kind.from_pretrained(name, dtype=torch.float32)

    def write(self, prompts: Rows, n: int, beams: int) -> Rows:
        ids = self.torch.tensor(prompts)
        options = {"max_new_tokens": n, "min_new_tokens": n, "num_beams": beams}
        return self.model.generate(ids, attention_mask=ids * 0 + 1, **options)[
            :, -n:
        ].tolist()

    def perplexity(self, ids: list[int]) -> float:
        batch = self.torch.tensor([ids])
        with self.torch.no_grad():
            return self.model(batch, labels=batch).loss.exp().item()


class CTranslate2:
    def __init__(self, name: str, folder: Path, compute_type: str) -> None:
        import ctranslate2

        self.translates = name == T5
        kind = ctranslate2.Translator if self.translates else ctranslate2.Generator
        self.model = kind(
            str(folder / "ct2"), compute_type=compute_type, intra_threads=THREADS
        )
        self.tokens = json.loads(
            next((folder / "ct2").glob("*vocabulary.json")).read_text()
        )

    def write(self, prompts: Rows, n: int, beams: int) -> Rows:
        rows = [[self.tokens[i] for i in prompt] for prompt in prompts]
        if self.translates:
            lengths = {"max_decoding_length": n, "min_decoding_length": n}
            return [
                r.hypotheses[0]
                for r in self.model.translate_batch(rows, beam_size=beams, **lengths)
            ]
        results = self.model.generate_batch(
            rows, max_length=n, min_length=n, include_prompt_in_result=False
        )
        return [result.sequences_ids[0] for result in results]

    def perplexity(self, ids: list[int]) -> float:
        [result] = self.model.score_batch([[self.tokens[i] for i in ids]])
        return math.exp(-sum(result.log_probs) / len(result.log_probs))


ENGINES: dict[str, tuple[Any, dict[str, Any]]] = {
    "decoder_nb, float32": (Ours, {}),
    "decoder_nb, float32, fast=False": (Ours, {"fast": False}),
    "decoder_nb, int8": (Ours, {"quantize": "int8"}),
    "transformers, float32": (Transformers, {}),
    "CTranslate2, float32": (CTranslate2, {"compute_type": "float32"}),
    "CTranslate2, int8": (CTranslate2, {"compute_type": "int8"}),
}


def convert(name: str, folder: Path) -> None:
    """Write the float32 weights in the peers' formats."""
    import transformers as hf
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(name).convert(str(folder / "ct2"), quantization="float32")
    if name != T5 and HAS_LLAMA_CPP:
        write_gguf(
            hf.AutoModelForCausalLM.from_pretrained(name).float(), folder / "F32.gguf"
        )
        files = [folder / "F32.gguf", folder / "Q8_0.gguf"]
        subprocess.run(["llama-quantize", *files, "Q8_0"], check=True, capture_output=True)


def write_gguf(model: Any, path: Path) -> None:
    """For timing only: it has no vocabulary, and rotary features keep the Hub's order."""
    import gguf

    config, is_gpt2 = model.config, model.config.model_type == "gpt2"
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    if is_gpt2:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    family = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(family, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        tensor = parameter.detach()
        tensor = tensor.T if is_gpt2 and ".c_" in name and tensor.ndim == 2 else tensor
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            tensor.contiguous().numpy(),
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _llama_bench(file: Path, *job: object) -> dict[str, Any]:
    command = ["llama-bench", "-m", file, *job, "-t", THREADS, "-r", 1, "-o", "json"]
    [result] = json.loads(
        subprocess.run(map(str, command), check=True, capture_output=True).stdout
    )
    return result


def llama_bench(file: Path, n_prompt: int, n_new: int) -> float:
    """Seconds for the job that the others do, in which the prompt gives the first token."""
    result = _llama_bench(file, "-p", 0, "-n", 0, "-pg", f"{n_prompt},{n_new - 1}")
    assert (result["n_prompt"], result["n_gen"]) == (n_prompt, n_new - 1)
    return result["avg_ns"] / 1e9


def llama_decoding_speed(file: Path, n_before: int, n: int) -> float:
    """Tokens a second after `n_before` others, whose time is left out."""
    result = _llama_bench(file, "-p", 0, "-n", n, "-d", n_before)
    assert (result["n_depth"], result["n_gen"]) == (n_before, n)
    return n / (result["avg_ns"] / 1e9)
