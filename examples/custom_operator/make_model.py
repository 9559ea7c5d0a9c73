"""Writes spots.onnx, which blurs a 32x32 picture and finds the brightest spot in each of its colours."""

from pathlib import Path

import numpy as np
import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 18, "com.example": 1]>
spots (float[1, 3, 32, 32] image) => (float[3, 2] positions, float[3] heights) {
    blurred = Conv <group = 3, pads = [1, 1, 1, 1]> (image, blur)
    heat = Transpose <perm = [0, 2, 3, 1]> (blurred)
    positions, heights = com.example.FindPeaks <temperature = 0.05> (heat)
}
"""

if __name__ == "__main__":
    model = onnx.parser.parse_model(MODEL)
    blur = np.tile(np.outer([1, 2, 1], [1, 2, 1]) / 16, (3, 1, 1, 1)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(blur, "blur"))
    onnx.save(model, Path(__file__).with_name("spots.onnx"))
