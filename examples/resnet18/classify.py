"""Classify a photo with a trained ResNet: fetch the weights, write them as ONNX, compile that, and run the library.

It needs `pip install huggingface-hub safetensors`, and no PyTorch.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from resnet_onnx import resnet_to_onnx
from safetensors.numpy import load_file

import nnc

# timm's repositories do not name the ImageNet classes; this one's configuration does.
LABELS_REPOSITORY = "microsoft/resnet-50"


def fetch_config(repository):
    return json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())


def preprocess(photo, config):
    """The central square of the photo, normalised as in training, channels first."""
    side = config["input_size"][-1]
    upright = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
    square = ImageOps.fit(upright, (side, side), Image.Resampling.BICUBIC, bleed=(1 - config["crop_pct"]) / 2)
    pixels = (np.asarray(square) / 255 - config["mean"]) / config["std"]
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def classify(photo, model, out_dir):
    repository = f"timm/{model}.a1_in1k"
    config = fetch_config(repository)["pretrained_cfg"]
    image = preprocess(photo, config)

    path = out_dir / f"{model}.onnx"
    out_dir.mkdir(parents=True, exist_ok=True)
    onnx.save(resnet_to_onnx(load_file(hf_hub_download(repository, "model.safetensors")), image.shape), path)
    print(f"Wrote {path}; compiling it into {out_dir / model}")

    artifact = nnc.compile(nnc.load(path), out_dir / model, name=model)
    with artifact.session() as session:
        logits = session.run([image])[0][0]

    odds = np.exp(logits - logits.max())
    labels = fetch_config(LABELS_REPOSITORY)["id2label"]
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():7.1%}  {labels[str(index)]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--model", choices=["resnet18", "resnet50"], default="resnet18")
    parser.add_argument("-o", "--out-dir", type=Path, default=Path("artifacts"))
    arguments = parser.parse_args()
    try:
        classify(arguments.photo, arguments.model, arguments.out_dir)
    except (nnc.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
