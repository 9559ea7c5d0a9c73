"""TFLite models of random convolutions, dense layers and pools, for the device runtime's shared kernels."""

import numpy as np

from tests.importers.tflite.test_quantization import scaled
from tests.importers.tflite.writer import Fed, Writer


class WindowLayers(Writer):
    """Each layer has its own input, and is an output."""

    def __init__(self, dtype, seed, count):
        super().__init__()
        self.dtype, self.rng, self.is_float = dtype, np.random.default_rng(seed), dtype == np.float32
        for _ in range(count):
            self.pick(self.conv, self.conv, self.conv, self.depthwise, self.depthwise, self.dense, self.pool)()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def upto(self, most):
        return int(self.rng.integers(1, most + 1))

    def channels(self):
        return self.pick(self.upto(4), 16 * self.upto(5), self.upto(81))

    def numbers(self, shape):
        if self.is_float:
            return self.rng.normal(size=shape).astype(np.float32)
        limits = np.iinfo(self.dtype)
        return self.rng.integers(limits.min + self.pick(0, 1, 1), limits.max + 1, shape).astype(self.dtype)

    def grid(self, scale=0.03):
        return {} if self.is_float else {"quantization": scaled(scale, np.iinfo(self.dtype).min + self.upto(255))}

    def window(self, channels, dilates=True):
        """The input's shape, the kernel's size and the options."""
        kernel = self.pick((1, 1), (3, 3), (3, 3), (self.upto(5), self.upto(5)))
        dilations = [self.pick(1, 1, 1, 2, 3) if dilates else 1 for _ in kernel]
        sizes = [
            (k - 1) * d + self.upto(most) for k, d, most in zip(kernel, dilations, (9, self.pick(9, 50)), strict=True)
        ]
        options = {"strideH": self.pick(1, 1, 2, 3), "strideW": self.pick(1, 1, 2, 3), "padding": self.pick(0, 1)}
        if dilates:
            options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
        return (self.pick(1, 1, 2), *sizes, channels), kernel, options

    def layer(self, kind, shape, grids, *constants, **options):
        x, y = self.input(Fed(self.numbers(shape)), **grids[0]), self.tensor(self.dtype, **grids[1])
        self.operator(kind, [x, *constants], [y], fusedActivationFunction=self.pick(0, 0, 1, 2, 3), **options)
        self.graph.outputs.append(y)

    def filter(self, kind, shape, weights_shape, axis, **options):
        weights, outputs = self.numbers(weights_shape), weights_shape[axis]
        gain = (outputs / weights.size) ** 0.5
        if self.is_float:
            constants = self.constant(weights * np.float32(gain)), self.constant(self.numbers(outputs))
        else:
            per_channel = self.dtype == np.int8 and self.pick(True, False)
            scales = gain / 80 * self.rng.uniform(0.5, 1.5, outputs if per_channel else 1)
            grid = {"quantization": scaled(scales, 0, axis)} if per_channel else self.grid(scales)
            bias = self.rng.integers(-5000, 5000, outputs, np.int32)
            constants = self.constant(weights, **grid), self.constant(bias, quantization=scaled(0.03 * scales))
        self.layer(kind, shape, (self.grid(), self.grid(0.06)), *constants, **options)

    def conv(self):
        # A deep layer takes several passes.
        groups, inputs = self.pick(1, 1, 1, 2, 3), self.pick(*[self.channels()] * 7, 400 + self.upto(300))
        shape, kernel, options = self.window(groups * inputs)
        self.filter("CONV_2D", shape, (groups * self.channels(), *kernel, inputs), 0, **options)

    def depthwise(self):
        shape, kernel, options = self.window(self.channels())
        multiplier = self.pick(1, 1, 1, 3)
        self.filter(
            "DEPTHWISE_CONV_2D", shape, (1, *kernel, shape[-1] * multiplier), 3, depthMultiplier=multiplier, **options
        )

    def dense(self):
        depth = self.pick(self.channels(), 3000 + self.upto(3000))
        self.filter("FULLY_CONNECTED", (self.pick(1, self.upto(30)), depth), (self.channels(), depth), 0)

    def pool(self):
        shape, kernel, options = self.window(self.channels(), dilates=False)
        kind = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D") if self.is_float else "MAX_POOL_2D"
        self.layer(kind, shape, [self.grid()] * 2, filterHeight=kernel[0], filterWidth=kernel[1], **options)
