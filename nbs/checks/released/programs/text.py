"""Text in and text out: a pipeline around a tiny model, and a conversation with it."""

import math
import tempfile
from pathlib import Path

import torch

from decoder_nb import (
    GPT,
    Config,
    Conversation,
    Example,
    Pipeline,
    load,
    train,
    train_tokenizer,
)

END = "<|endoftext|>"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
# The second answer can only be known from the first turn.
CHATS = [
    f"user:{pet}{END}assistant:a fine {pet}{END}user:sound?{END}assistant:{sound}{END}"
    for pet, sound in {"cat": "meow", "dog": "woof"}.items()
]

tokenizer = train_tokenizer(CHATS, vocab_size=290)
assert tokenizer.decode(tokenizer.encode("naïve 🐈")) == "naïve 🐈"
assert "".join(tokenizer.pieces(tokenizer.encode(CHATS[0]))) == CHATS[0]

torch.manual_seed(0)
model = GPT(Config(tokenizer.vocab_size, 32, 2, 4, max_len=64))
examples = [Example(tokenizer.encode(chat)) for chat in CHATS]
train(model, examples, steps=150, batch_size=2, learning_rate=5e-3)
model.generation_settings["eos_token_id"] = 0

with tempfile.TemporaryDirectory() as folder:
    Pipeline(model, tokenizer).save(folder)
    Path(folder, "chat_template.jinja").write_text(TEMPLATE)
    lm = load(folder, device="cpu")

cat, dog = (f"user:{pet}{END}assistant:" for pet in ("cat", "dog"))
assert lm.generate(cat) == "a fine cat"
assert lm.generate([dog, cat] * 2, batch_size=3) == ["a fine dog", "a fine cat"] * 2
assert lm.generate(cat, stop_strings=["ne c"]) == "a fi"
pieces = list(lm.stream(dog))
assert len(pieces) > 1 and "".join(pieces) == "a fine dog"

ids, log_probs = lm.token_log_probs(cat, "a fine cat")
assert lm.tokenizer.decode(ids) == "a fine cat"
assert math.isclose(lm.score(cat, "a fine cat"), log_probs.sum().item(), abs_tol=1e-4)
assert lm.score(cat, "a fine cat") > lm.score(cat, "a fine dog") + 1
assert lm.perplexity(CHATS[0]) < 2 < lm.perplexity("cat a dog fine")

for pet, sound in [("cat", "meow"), ("dog", "woof")]:
    conversation = lm.conversation()
    assert isinstance(conversation, Conversation)
    assert conversation.send(pet) == f"a fine {pet}"
    assert "".join(conversation.stream("sound?")) == sound
    assert conversation.messages[-1] == {"role": "assistant", "content": sound}
    assert lm.chat(conversation.messages[:-1]) == sound

# The history may be edited, and the next reply follows the edit.
conversation.messages[:] = [
    {"role": "user", "content": "cat"},
    {"role": "assistant", "content": "a fine cat"},
]
assert conversation.send("sound?") == "meow"
