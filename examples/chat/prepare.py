"""`python prepare.py FOLDER` writes vocabulary.h, the tables of tokenizer.c, from the tokenizer.json in FOLDER."""

import json
import sys
import unicodedata
from itertools import groupby
from pathlib import Path

# What tokenizer.c does before it merges.
PRE_TOKENIZERS = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]

# The file spells each byte as a visible character: itself, or the next free one from U+0100 on.
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
SPELLINGS = {byte: chr(byte) for byte in VISIBLE} | {byte: chr(256 + k) for k, byte in enumerate(HIDDEN)}
ESCAPES = {ord(character): f"\\{byte:o}" for byte, character in SPELLINGS.items()}


def kind(code):
    category = unicodedata.category(chr(code))[0]
    return (
        "SPACE" if chr(code) in "\t\n\v\f\r\x85" else {"L": "LETTER", "N": "DIGIT", "Z": "SPACE"}.get(category, "OTHER")
    )


def table(declaration, rows):
    return f"static const {declaration}[] = {{\n" + "".join(f"{row},\n" for row in rows) + "};\n"


def main(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    if tokenizer["normalizer"] or tokenizer["pre_tokenizer"].get("pretokenizers") != PRE_TOKENIZERS:
        sys.exit(f"tokenizer.c does not split text as {folder}/tokenizer.json does; take SmolLM2's, from the hub")
    ids = tokenizer["model"]["vocab"]
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in tokenizer["model"]["merges"]]
    merges = sorted((ids[left], ids[right], ids[left + right], rank) for rank, (left, right) in enumerate(pairs))
    ranges = [(next(codes), name) for name, codes in groupby(range(sys.maxunicode + 1), kind)]
    Path("vocabulary.h").write_text(
        f"const int token_start = {ids['<|im_start|>']}, token_end = {ids['<|im_end|>']};\n"
        + table("char* const texts", (f'"{token.translate(ESCAPES)}"' for token in sorted(ids, key=ids.get)))
        + table("int byte_tokens", (ids.get(SPELLINGS[byte], -1) for byte in range(256)))
        + table("struct merge merges", ("{{{}, {}, {}, {}}}".format(*merge) for merge in merges))
        + table("struct range ranges", (f"{{{first}, {name}}}" for first, name in ranges))
    )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
