"""The example that pools a quantized activation of the pretrained ResNet."""

import re

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from examples import photo, quantized_resnet, resnet


@pytest.fixture(scope="module")
def activation():
    return jax.jit(resnet.stem)(resnet.load_weights(), resnet.preprocess(photo.read()))


@pytest.mark.filterwarnings("ignore:.*quantize.*deprecated")
def test_pytorch_rows_are_what_pytorch_gives(activation):
    q = quantized_resnet.to_uint8(activation)
    values = torch.from_numpy(np.array(q.values)).permute(0, 3, 1, 2)
    tensor = torch._make_per_tensor_quantized_tensor(values, q.scale, q.zero_point)
    for layout, memory in (("NCHW", torch.contiguous_format), ("NHWC", torch.channels_last)):
        expected = F.avg_pool2d(tensor.contiguous(memory_format=memory), 6).int_repr()
        actual = quantized_resnet.pool(q, 6, "torch", layout)
        np.testing.assert_array_equal(actual, expected.permute(0, 2, 3, 1).numpy())


def test_errors_are_two_roundings_and_litert_is_biased(activation):
    q = quantized_resnet.to_uint8(activation)
    outcomes = {o.name: o for o in quantized_resnet.compare(activation, q, 2)}
    # Half a step from quantizing, and half a step from pooling.
    assert all(0.5 < outcome.largest_error <= 1 for outcome in outcomes.values())

    sums = np.asarray(q.values, int).reshape(56, 2, 56, 2, 64).sum(axis=(1, 3))
    assert outcomes["LiteRT"].changed == np.count_nonzero(sums % 8 == 2) > 0
    assert outcomes["LiteRT"].bias > outcomes["exact"].bias


def test_program_prints_a_table_for_each_window(capsys):
    quantized_resnet.main([])
    printed = capsys.readouterr().out
    assert "2×2 average, 200,704 outputs" in printed
    assert len(re.findall(r"exact +0 \(0\.0%\)", printed)) == 2
    assert len(re.findall(r"ONNX Runtime +[1-9][\d,]* \(", printed)) == 2
