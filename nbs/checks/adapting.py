"""What the checks of adapters share."""

import json
import shutil

import peft
import torch
from safetensors.torch import load_file, save_file

from everyday import heard, new_folder

IDS = torch.randint(3, 24, (2, 9), generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def logits(model):
    if hasattr(model, "has_encoder"):
        return model(IDS, memory=model.encode(IDS) if model.has_encoder else None)
    target = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    return model.eval()(input_ids=IDS, **target).logits


def shaken(model):
    """As if trained: a new adapter changes nothing, and would pass any comparison."""
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.detach().normal_(std=0.1)
    return model


def adapted_by_peft(base, **options):
    """An adapter's folder, and the logits that it gives."""
    with heard():
        model = peft.get_peft_model(base, peft.LoraConfig(**options))
        shaken(model).save_pretrained(folder := new_folder())
    return folder, logits(model)


def edited(folder, tensors=lambda t: t, **changes):
    shutil.copytree(folder, copy := new_folder(), dirs_exist_ok=True)
    config, weights = copy / "adapter_config.json", copy / "adapter_model.safetensors"
    config.write_text("\ufeff" + json.dumps(json.loads(config.read_bytes()) | changes))
    save_file(tensors(load_file(folder / weights.name)), weights)
    return copy
