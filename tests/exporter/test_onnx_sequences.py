"""Attention and the recurrent layers in ONNX, at other batch sizes and lengths."""

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.exporter.layers import DTYPES, Each, on
from tests.exporter.support import onnx_operators

SEQUENCES = ((3, 5), (1, 1), (2, 9))
AXES = {"input": ["batch", "length"]}


def sequences(dtype=torch.float32):
    return lambda batch, length: [torch.randn(batch, length, 4, dtype=dtype)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_attention(exporter, dtype):
    def fused(q, k, v, scores):
        is_seen = scores > 0  # Some of its rows hide every key.
        masks = [is_seen, is_seen[0, 0], is_seen[:, :1, :1], scores, scores[0, :, :, :1]]
        hidden = (-torch.inf, torch.finfo(dtype).min)
        masks += [torch.zeros_like(scores).masked_fill(~is_seen, value) for value in hidden]
        return [attend(q, k, v, mask) for mask in masks] + [
            attend(q, k, v, is_causal=True, scale=0.7),
            attend(q, k[:, :2], v[:, :2], is_seen, enable_gqa=True),
            attend(q, k[:, :1], v[:, :1]),
            attend(q[:, 0], k[:, 0], v[:, 0], is_seen[:, 0]),
            attend(q[0, 0], k[0, 0], v[0, 0]),
        ]

    def written_out(q, k, v, scores):
        return [
            attend(q[:1], k, v, scores > 0),
            attend(q, k[0], v[0], scores),
            attend(q[None], k[None, :, :2], v[None, :, :2], is_causal=True, enable_gqa=True),
            attend(q, k, v, scale=-1.0),
        ]

    def inputs(batch, queries, keys):
        shapes = ((queries, 8), (keys, 8), (keys, 6), (queries, keys))
        return [torch.randn(batch, 4, *shape, dtype=dtype) for shape in shapes]

    sizes = ((3, 5, 7), (2, 9, 2), (1, 1, 3))
    path = exporter.onnx_agrees(Each(fused, written_out), inputs, sizes, dynamic=4)
    count = len(fused(*inputs(*sizes[0]))) if dtype == torch.float32 else 0
    assert onnx_operators(path).count("Attention") == count


class Transformers(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.after = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.before = nn.TransformerEncoderLayer(
            4, 2, 8, 0, "gelu", batch_first=True, norm_first=True
        )

    def forward(self, x):
        is_padding = x[..., 0] > x[:, :1, 0]
        is_ahead = torch.ones(x.size(1), x.size(1), dtype=torch.bool).triu(1)
        return (
            *self.attention(x, x, x, is_padding),
            self.after(x, src_key_padding_mask=is_padding),
            self.before(x, is_ahead),
        )


@pytest.mark.parametrize("is_fused", [pytest.param(False, marks=pytest.mark.full), True])
def test_transformer_layers(exporter, is_fused):
    # With no gradients, TorchScript records one operator for each layer.
    with torch.set_grad_enabled(not is_fused):
        options = dict(traced=True, axes=AXES) if is_fused else {}
        exporter.onnx_agrees(Transformers().eval(), sequences(), SEQUENCES, **options)


class WithState(nn.Module):
    """Runs a layer or a cell again, from the state that it ended in."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        first = self.layer(x)
        return self.layer(x, first[1] if isinstance(self.layer, nn.RNNBase) else first)


@pytest.mark.parametrize("dtype", DTYPES)
def test_recurrent_layers(exporter, dtype):
    deep = dict(num_layers=2, bidirectional=True, batch_first=True, dropout=0.5)
    cells = (
        nn.LSTMCell(4, 3),
        nn.GRUCell(4, 3, False),
        nn.RNNCell(4, 3),
        nn.RNNCell(4, 3, True, "relu"),
    )
    model = Each(
        WithState(nn.LSTM(4, 3, **deep)),
        WithState(nn.GRU(4, 3, **deep)),
        WithState(nn.LSTM(4, 3, proj_size=2, **deep)),
        nn.RNN(4, 3, nonlinearity="relu", **deep),
        nn.RNN(4, 3, bias=False),
        nn.LSTM(4, 3, bias=False, proj_size=2),
        on(lambda x: x[0], nn.GRU(4, 3)),
        on(lambda x: x[:, 0], *map(WithState, cells)),
    ).to(dtype)
    path = exporter.onnx_agrees(model, sequences(dtype), SEQUENCES, traced=True, axes=AXES)
    assert {"LSTM", "GRU", "RNN"} <= set(onnx_operators(path))


@pytest.mark.full
@pytest.mark.parametrize("projection", [0, 2])
def test_packed_sequences(exporter, projection):
    class Packed(nn.LSTM):
        def forward(self, x):
            lengths = (x[..., 0] > 0).sum(1).clamp(min=1)
            output, state = super().forward(pack_padded_sequence(x, lengths, True, False))
            return pad_packed_sequence(output, True, -1.0, x.size(1)), state

    model = Packed(4, 3, 2, bidirectional=True, proj_size=projection).eval()
    exporter.onnx_agrees(model, sequences(), SEQUENCES, traced=True, axes=AXES)
