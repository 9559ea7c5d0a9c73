"""`python prepare.py FOLDER` writes mel.onnx and vocabulary.h for the Whisper that Optimum exported to FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from transformers import WhisperFeatureExtractor

# 30 s of sound at 16 kHz to Whisper's log-mel spectrogram, which spans at most 8 decades below its loudest point.
FEATURES = """<ir_version: 8, opset_import: ["" : 18]>
features (float[1, 480000, 1] sound) => (float[1, bands, 3000] features)
<int64[6] margins = {0, 200, 0, 0, 40, 0}, int64 hop = {160}, int64[1] parts = {3},
 float least = {1e-10}, float ln10 = {2.302585093}, float eight = {8}, float four = {4}> {
    padded = Pad <mode = "reflect"> (sound, margins)
    spectra = STFT (padded, hop, window)
    power = ReduceSumSquare <keepdims = 0> (spectra, parts)
    energy = MatMul (power, filters)
    positive = Max (energy, least)
    logarithm = Log (positive)
    decades = Div (logarithm, ln10)
    loudest = ReduceMax (decades)
    quietest = Sub (loudest, eight)
    clipped = Max (decades, quietest)
    shifted = Add (clipped, four)
    scaled = Div (shifted, four)
    features = Transpose <perm = [0, 2, 1]> (scaled)
}"""

# vocab.json spells each byte as a visible character: itself, or the next free one from U+0100 on.
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
ESCAPES = {byte: f"\\{byte:o}" for byte in VISIBLE} | {256 + k: f"\\{byte:o}" for k, byte in enumerate(HIDDEN)}


def write_features(folder):
    filters = WhisperFeatureExtractor.from_pretrained(folder).mel_filters
    model = onnx.parser.parse_model(FEATURES.replace("bands", str(filters.shape[1])))
    for name, array in {"window": np.hanning(401)[:400], "filters": filters}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, "mel.onnx")


def table(declaration, rows):
    return f"static const {declaration}[] = {{\n" + "".join(f"{row},\n" for row in rows) + "};\n"


def write_vocabulary(folder):
    ids, config = (json.loads((folder / name).read_bytes()) for name in ("vocab.json", "generation_config.json"))
    if not config.get("is_multilingual"):
        sys.exit("transcribe.c needs a multilingual Whisper, one without .en in its name")
    constants = {
        "START": config["decoder_start_token_id"],
        "END": config["eos_token_id"],
        "TRANSCRIBE": config["task_to_id"]["transcribe"],
        "NO_TIMESTAMPS": config["no_timestamps_token_id"],
        "MOST_TOKENS": config["max_length"],
    }
    languages = [f'{{"{code.strip("<|>").translate(ESCAPES)}", {k:d}}}' for code, k in config["lang_to_id"].items()]
    Path("vocabulary.h").write_text(
        f"enum {{ {', '.join(f'{name} = {value:d}' for name, value in constants.items())} }};\n"
        + table("char* const texts", (f'"{token.translate(ESCAPES)}"' for token in sorted(ids, key=ids.get)))
        + table("struct { const char* code; int token; } languages", languages)
        + table("int never", config["suppress_tokens"])
        + table("int never_first", config["begin_suppress_tokens"])
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_vocabulary(Path(sys.argv[1]))
    write_features(Path(sys.argv[1]))
