"""The code blocks of the manual, and stand-ins for the files that they name.

A comment on the line before a block decides when it runs:

    <!-- slow -->, or none      in the slow tier
    <!-- quick -->              in the quick tier too, without the slow blocks before it
    <!-- not run: REASON -->    never, as it needs a board or the network; its nnc commands are still parsed

A block whose first line is a comment with a file's name is saved as that file.
"""

import re
import shlex
import sys
from dataclasses import dataclass

import numpy as np
from PIL import Image

from benchmarks.caffe_files import write_caffemodel, write_init_net
from tests.support.environment import ROOT, package
from tests.support.models import write_onnx
from tests.support.sized_models import convnet, decoder, renamed

PAGES = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))

_BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//|/\*) ([\w-]+\.\w+)(?: \*/)?\n")


@dataclass(frozen=True)
class Block:
    mark: str
    language: str
    text: str

    @property
    def file(self):
        return (match := _FILE_NAME.match(self.text)) and match[1]

    @property
    def runs(self):
        return self.language in ("sh", "python") and not self.file and not self.mark.startswith("not run: ")

    def nnc_commands(self):
        for line in self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else ():
            for command in re.findall(r"(?:^|&& )nnc ([^#>|&]*)", line):
                yield shlex.split(command)


def blocks_of(page):
    return [Block(*parts) for parts in _BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))]


def prose_of(page):
    return _BLOCK.sub("", (ROOT / page).read_text(encoding="utf-8"))


def furnish(folder, text):
    """Writes those of the stand-ins that `text` names."""
    for name, target in {"examples": ROOT / "examples", "tests": ROOT / "tests", ".venv": sys.prefix}.items():
        (folder / name).symlink_to(target)
    for name, write in _STAND_INS.items():
        if name in text:
            write(folder / name)
    if "scale.py" in text:
        write_onnx(folder / "model.onnx", "(float[4] x) => (float[4] y) { y = com.example.Scale<by = 3.0>(x) }")


def _classifier(path):
    text = """(float[1,3,8,8] image) => (float[1,10] scores) {
        conv1 = Conv(image, w)  active = Relu(conv1)  head = Conv(active, v)  scores = Flatten(head) }"""
    draw = np.random.default_rng(0).standard_normal
    write_onnx(path, text, w=draw((4, 3, 8, 8), np.float32), v=draw((10, 4, 1, 1), np.float32))


def _photo(path):
    Image.effect_mandelbrot((24, 16), (-2, -1, 1, 1), 20).convert("RGB").save(path)


def _photos(path):
    path.mkdir()
    _photo(path / "photo.jpg")


def _first_program(path):
    path.write_text(next(block.text for block in blocks_of("docs/guides/first-model.md") if block.file == path.name))


def _caffe(path):
    path.write_text("""input: "data" input_dim: [1, 2, 1, 1]
        layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 1 } }""")
    write_caffemodel(path.with_name("net.caffemodel"), {"fc": [np.ones((1, 2), np.float32), np.ones(1, np.float32)]})


def _caffe2(path):
    path.write_text('op { input: ["data", "w"] output: "y" type: "Conv" arg { name: "kernel" i: 1 } }')
    write_init_net(path.with_name("init_net.pb"), {"w": np.ones((1, 3, 1, 1), np.float32)})


def _tensorflow(path):
    tf = package("tensorflow", "tensorflow")
    with tf.Graph().as_default() as graph:
        tf.nn.softmax(tf.compat.v1.placeholder(tf.float32, name="Mfcc"), name="labels_softmax")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    module = tf.Module()
    module.predict = tf.function(tf.tanh, input_signature=[tf.TensorSpec((1, 4))])
    tf.saved_model.save(module, str(path.with_name("saved_model")), {"predict": module.predict})
    tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(2)]).save(path.with_name("model.keras"))


def _bert(path):
    text = """(int64[batch_size, sequence_length] input_ids, int64[batch_size, sequence_length] attention_mask) => (y) {
        kept = Mul(input_ids, attention_mask)  rows = Gather(table, kept)  y = Tanh(rows) }"""
    write_onnx(path, text, table=np.eye(100, 4, dtype=np.float32))


def _vad(path):
    text = """(float[?, ?] input, float[2, ?, 128] state, int64 sr) => (output, stateN) {
        level = ReduceMean(input)  stateN = Add(state, level)  output = ReduceMax(stateN) }"""
    write_onnx(path, text)


def _llama(path):
    names = {"seq": "sequence_length", "past": "past_sequence_length", "total": "total_sequence_length"}
    renamed(decoder(path.parent), batch="batch_size", **names).rename(path)


_STAND_INS = {
    "bert.onnx": _bert,
    "vad.onnx": _vad,
    "llama.onnx": _llama,
    "segment.onnx": lambda path: convnet(path.parent).rename(path),
    "model.onnx": _classifier,
    "app.c": _first_program,
    "photo.jpg": _photo,
    "photos": _photos,
    "deploy.prototxt": _caffe,
    "predict_net.pb": _caffe2,
    "frozen.pb": _tensorflow,
}
