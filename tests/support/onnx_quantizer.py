"""ONNX Runtime's quantizer, as a source of real quantized models and as a rival."""

from tests.support.environment import package


def quantize_statically(source, target, feeds, form="QDQ", activations="QInt8", method="MinMax", **settings):
    tools = package("onnxruntime.quantization", "onnxruntime")

    class Reader(tools.CalibrationDataReader):
        pending = iter(feeds)

        def get_next(self):
            return next(self.pending, None)

    tools.quantize_static(
        source,
        target,
        Reader(),
        quant_format=tools.QuantFormat[form],
        activation_type=tools.QuantType[activations],
        weight_type=tools.QuantType[settings.pop("weights", "QInt8")],
        calibrate_method=tools.CalibrationMethod[method],
        **{"per_channel": True, **settings},
    )
    return target
