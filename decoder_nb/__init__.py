"""A book about the Transformer decoder whose code is a real library.

The names in `__all__` and the `decoder-nb` command are the public interface.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Each name is imported when it is first used, so that the command line starts, and can be
# interrupted, before PyTorch has loaded.
_HOMES = {
    "model.masks": ["causal_mask"],
    "model.attention": ["MultiHeadAttention", "attend"],
    "model.cross_attention": ["CrossAttention", "Memory"],
    "model.block": ["DecoderBlock"],
    "model.config": ["Config", "VisionConfig"],
    "model.gpt": ["GPT", "next_token_loss"],
    "model.cache": ["KVCache"],
    "model.encoder_decoder": ["EncoderDecoder"],
    "model.recording": ["record", "use_attention", "Recording"],
    "decoding.loop": ["Completion"],
    "decoding.generation": ["generate", "generate_detailed", "stream_tokens"],
    "pretrained.loading": ["load_model", "load_tokenizer"],
    "text.pipeline": ["Pipeline", "load"],
    "plots": ["plot_attention", "plot_next_token", "plot_losses"],
    "model.promises": ["check_decoder"],
    "pretrained.gpt2": ["PRESETS"],
    "pretrained.saving": ["save_model"],
    "training.data": ["Example"],
    "training.encoding": ["train_tokenizer"],
    "training.loop": ["train"],
    "training.lora": ["add_lora", "merge_lora"],
    "training.adapter_files": ["save_adapter"],
    "training.jobs": ["train_on_file", "finetune_on_file"],
    "speed.paths": ["speed_up", "which_path"],
    "speed.quantize": ["quantize_int8"],
    "speed.compiled": ["compile_step"],
    "explore": ["explore_attention", "explore_generation", "explore_sampling", "Page"],
    "text.conversation": ["Conversation"],
    "pretrained.tokenizer": ["Tokenizer"],
    "pretrained.images": ["ImageProcessor"],
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from .model.masks import causal_mask as causal_mask
    from .model.attention import MultiHeadAttention as MultiHeadAttention
    from .model.attention import attend as attend
    from .model.cross_attention import CrossAttention as CrossAttention
    from .model.cross_attention import Memory as Memory
    from .model.block import DecoderBlock as DecoderBlock
    from .model.config import Config as Config
    from .model.gpt import GPT as GPT
    from .model.gpt import next_token_loss as next_token_loss
    from .model.cache import KVCache as KVCache
    from .model.encoder_decoder import EncoderDecoder as EncoderDecoder
    from .model.recording import record as record
    from .model.recording import use_attention as use_attention
    from .model.recording import Recording as Recording
    from .decoding.loop import Completion as Completion
    from .decoding.generation import generate as generate
    from .decoding.generation import generate_detailed as generate_detailed
    from .decoding.generation import stream_tokens as stream_tokens
    from .pretrained.loading import load_model as load_model
    from .pretrained.loading import load_tokenizer as load_tokenizer
    from .text.pipeline import Pipeline as Pipeline
    from .text.pipeline import load as load
    from .plots import plot_attention as plot_attention
    from .plots import plot_next_token as plot_next_token
    from .plots import plot_losses as plot_losses
    from .model.config import VisionConfig as VisionConfig
    from .model.promises import check_decoder as check_decoder
    from .pretrained.gpt2 import PRESETS as PRESETS
    from .pretrained.saving import save_model as save_model
    from .training.data import Example as Example
    from .training.encoding import train_tokenizer as train_tokenizer
    from .training.loop import train as train
    from .training.lora import add_lora as add_lora
    from .training.lora import merge_lora as merge_lora
    from .training.adapter_files import save_adapter as save_adapter
    from .training.jobs import train_on_file as train_on_file
    from .training.jobs import finetune_on_file as finetune_on_file
    from .speed.paths import speed_up as speed_up
    from .speed.quantize import quantize_int8 as quantize_int8
    from .speed.compiled import compile_step as compile_step
    from .speed.paths import which_path as which_path
    from .explore import explore_attention as explore_attention
    from .explore import explore_generation as explore_generation
    from .explore import explore_sampling as explore_sampling
    from .explore import Page as Page
    from .text.conversation import Conversation as Conversation
    from .pretrained.tokenizer import Tokenizer as Tokenizer
    from .pretrained.images import ImageProcessor as ImageProcessor


def __getattr__(name: str) -> Any:
    if name == "__version__":
        metadata = import_module("importlib.metadata")
        with suppress(metadata.PackageNotFoundError):  # a copy that is not installed
            return metadata.version(__name__)
    for module, names in _HOMES.items():
        if name in names:
            with _importing(f"{__name__}.{module}"):
                thing = getattr(import_module(f".{module}", __name__), name)
                _complete_help()
            return thing
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@contextmanager
def _importing(module: str) -> Iterator[None]:
    "Spare the garbage collector a fifth of a second among objects that will all live on."
    if module in sys.modules or not gc.isenabled() or gc.get_freeze_count():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # this and the next line make them old, and so seldom searched
        gc.unfreeze()
        gc.enable()


def _complete_help() -> None:
    "Give help() its details, for every public name whose module has been imported."
    from .manual import add_help

    for module, names in _HOMES.items():
        if imported := sys.modules.get(f"{__name__}.{module}"):
            for name in names:
                add_help(name, getattr(imported, name, None))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
