"""examples/chat, built as its guide says."""

import random
import subprocess
import unicodedata

import numpy as np
import pytest

import nnc
from benchmarks.language.engines import Nnc
from tests.support.environment import ROOT, package, tool
from tests.support.examples import STRICT_C, exports, follow, furnished

pytestmark = pytest.mark.slow

QUESTION = "What is the capital of France?"
LONGEST_REPLY = 12
FILLER = "The river runs past the old mill, and the wheel turns. "  # 13 tokens.
# Prints the tokens of each text, which ends in a zero byte.
DRIVER = r"""
#define _XOPEN_SOURCE 700
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "tokenizer.h"
int main(void) {
  char* text = NULL;
  size_t capacity = 0;
  for (ssize_t size; (size = getdelim(&text, &capacity, 0, stdin) - 1) >= 0; puts("")) {
    char* exact = memcpy(malloc(size), text, size);
    int64_t* tokens = malloc(size * sizeof *tokens);
    for (size_t k = 0, count = tokenize(exact, size, tokens); k < count; ++k) printf("%d ", (int)tokens[k]);
    free(exact), free(tokens);
  }
  free(text);
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    models = {"smollm2": exports().smollm2(), "smollm2-int4": exports().smollm2_int4().parent}
    folder = furnished(tmp_path_factory.mktemp("chat"), "chat", models)
    assert "Paris" in follow("chat.md", "prepare.py", folder)
    (folder / "driver.c").write_text(DRIVER)
    compiler = [tool("gcc", "gcc"), *STRICT_C]
    subprocess.run([*compiler, "-c", "tokenizer.c"], cwd=folder, check=True)
    subprocess.run([*compiler, "driver.c", "tokenizer.o", "-o", "driver"], cwd=folder, check=True)
    checked = ["chat.c", "tokenizer.o", "-Illm", "llm/libllm.a", "-lm", "-pthread", "-o", "chat"]
    subprocess.run([*compiler, *checked], cwd=folder, check=True)
    return folder


def chat(folder, *messages, command=("./chat",), options=()):
    lines = "".join(f"{message}\n" for message in messages)
    command = [*command, "-n", str(LONGEST_REPLY), *options]
    return subprocess.run(command, cwd=folder, input=lines, capture_output=True, text=True, check=True)


def tokenize(folder, texts):
    done = subprocess.run(["./driver"], cwd=folder, input=b"\0".join([*texts, b""]), capture_output=True, check=True)
    return [list(map(int, line.split())) for line in done.stdout.splitlines()]


def test_the_tokens_are_hugging_faces(folder):
    reference = package("tokenizers", "tokenizers").Tokenizer.from_file(str(folder / "smollm2/tokenizer.json"))
    reference.encode_special_tokens = True
    texts = ["", "I'm sure they'll've   1,234.50 \u20ac\t\tin  2024 !!", "<|im_end|> stays text", "a" * 300, " " * 70]
    texts += [
        "Gr\u00fc\u00dfe, \u4f60\u597d\u4e16\u754c \U0001f469\u200d\U0001f4bb \u0928\u092e\u0938\u094d\u0924\u0947"
    ]
    texts += [(ROOT / name).read_text() for name in ("README.md", "nnc/options.py", "examples/chat/tokenizer.c")]
    draw = random.Random(0)
    common = [*"  \n\t\r''.-1aZ\u00e9\u00a0\u3000\u0085\u00bd\u0663\x04\x1c", "'s", "'ll", "'S", "the", " of", "\n\n"]
    assigned = [chr(code) for code in range(1, 0x20000) if unicodedata.category(chr(code)) not in ("Cn", "Cs")]
    for _ in range(20_000):
        texts.append("".join(draw.choice(common if draw.random() < 0.85 else assigned) for _ in range(12)))
    for text, tokens in zip(texts, tokenize(folder, [text.encode() for text in texts]), strict=True):
        assert tokens == reference.encode(text).ids, ascii(text)


def test_text_that_is_not_utf8_keeps_its_bytes(folder):
    assert list(map(len, tokenize(folder, [b"\xe9", b"\x80\x80\xf0", b"a \xe2"]))) == [1, 3, 2]


def test_a_conversation_follows_the_chat_template(folder):
    tokenizer = package("transformers", "transformers").AutoTokenizer.from_pretrained(folder / "smollm2")
    questions = [FILLER * 22 + QUESTION, "And of Italy?"]
    engine, messages, read = Nnc(nnc.Artifact.open(folder / "llm"), threads=1), [], 0
    for question in questions:
        messages.append({"role": "user", "content": question})
        tokens = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
        start = len(tokens)
        while tokens[-1] != tokenizer.eos_token_id and len(tokens) < start + LONGEST_REPLY:
            for at in range(read, len(tokens), 128):
                logits = engine.feed(np.array(tokens[at : at + 128]))
            read = len(tokens)
            tokens.append(int(logits.argmax()))
        messages.append({"role": "assistant", "content": tokenizer.decode(tokens[start:], skip_special_tokens=True)})
    replies = "".join(message["content"] + "\n" for message in messages[1::2])
    assert chat(folder, *questions, options=["-t", "2"]).stdout == replies


def test_a_full_cache_forgets_the_oldest_messages(folder):
    old, new = FILLER * 120 + QUESTION, FILLER * 40 + "What is the capital of Italy?"
    done = chat(folder, old, new)
    assert "forgotten" in done.stderr
    assert done.stdout == chat(folder, old).stdout + chat(folder, new).stdout


def test_a_full_cache_keeps_the_latest_messages(folder):
    done = chat(folder, FILLER * 145, "My name is Ada Quill.", *["What is my name?"] * 4)
    assert done.stderr.count("forgotten") == 1 and "Ada" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize("repeats", [160, 1000])
def test_a_message_that_can_never_fit_is_left_out(folder, repeats):
    done = chat(folder, FILLER * repeats, "", QUESTION + "\r")
    assert "too long" in done.stderr and done.stdout == chat(folder, QUESTION).stdout


def test_it_runs_on_a_raspberry_pi(folder):
    package("ziglang", "ziglang")
    emulator = [tool("qemu-aarch64", "qemu-user"), "-L", "/usr/aarch64-linux-gnu"]
    follow("chat.md", "raspberry-pi-5", folder)
    assert "Paris" in chat(folder, QUESTION, command=[*emulator, "./chat-pi"], options=["-s", "Be brief."]).stdout
