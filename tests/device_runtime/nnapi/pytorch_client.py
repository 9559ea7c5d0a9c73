"""Prints how far a small MobileNet v2 is from PyTorch's own result when it runs through NNAPI.

For floats that is a fraction of the largest output, and for the quantized net a number of steps.
"""

import json

import torch
from torch import nn
from torch.ao import quantization
from torch.backends._nnapi.prepare import convert_model_to_nnapi


def layer(activation, inputs, outputs, size=1, stride=1, groups=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups), activation()


class Block(nn.Module):
    def __init__(self, activation, inputs, outputs, stride):
        super().__init__()
        wide = 4 * inputs
        self.body = nn.Sequential(
            *layer(activation, inputs, wide),
            *layer(activation, wide, wide, 3, stride, wide),
            nn.Conv2d(wide, outputs, 1),
        )
        self.join = nn.quantized.FloatFunctional() if (inputs, stride) == (outputs, 1) else None

    def forward(self, x):
        return self.join.add(x, self.body(x)) if self.join else self.body(x)


def mobilenet(activation):
    blocks = [Block(activation, *sizes) for sizes in [(16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 32, 2), (32, 32, 1)]]
    head = *layer(activation, 32, 128), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 100)
    net = nn.Sequential(*layer(activation, 3, 16, 3, 2), *blocks, *head).eval()
    for weights in net.parameters():
        if weights.dim() > 1:
            nn.init.kaiming_normal_(weights)
    return net


def both_results(net, x, is_nhwc):
    if is_nhwc:
        x = x.contiguous(memory_format=torch.channels_last)
        x.nnapi_nhwc = True
    return convert_model_to_nnapi(torch.jit.trace(net, x), x)(x), net(x)


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    net, image, errors = mobilenet(nn.ReLU6), torch.randn(1, 3, 96, 96), {}
    for layout in "nchw", "nhwc":
        actual, expected = both_results(net, image, layout == "nhwc")
        errors[layout] = float((actual - expected).abs().max() / expected.abs().max())

    torch.backends.quantized.engine = "qnnpack"
    wrapped = nn.Sequential(quantization.QuantStub(), mobilenet(nn.ReLU))  # The backend has no quantized ReLU6.
    wrapped.qconfig = quantization.get_default_qconfig("qnnpack")
    quantization.prepare(wrapped, inplace=True)(image)
    quantize, net = quantization.convert(wrapped)
    actual, expected = both_results(net, quantize(image), True)
    assert len(expected.int_repr().unique()) > 30
    errors["quantized"] = int((actual.int_repr().int() - expected.int_repr().int()).abs().max())
    print(json.dumps(errors))


if __name__ == "__main__":
    main()
