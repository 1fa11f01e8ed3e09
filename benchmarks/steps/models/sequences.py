"""Models of tokens."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention, silu

from models import Workload


def language_model(layers: list[nn.Module], vocabulary: int, batch: int, length: int) -> Workload:
    model = nn.Sequential(*layers, nn.Flatten(0, 1))
    tokens = torch.randint(vocabulary, (batch, length))
    return Workload(model, tokens, torch.randint(vocabulary, (batch * length,)))


class GptBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(128), nn.LayerNorm(128)
        self.qkv, self.project = nn.Linear(128, 384), nn.Linear(128, 128)
        self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 128)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(x)).view(*x.shape[:2], 3, 4, -1).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        y = x + self.project(attended.transpose(1, 2).flatten(2))
        return y + self.down(gelu(self.up(self.norm2(y))))


def gpt() -> Workload:
    layers = [nn.Embedding(256, 128), *(GptBlock() for _ in range(4))]
    return language_model([*layers, nn.LayerNorm(128), nn.Linear(128, 256)], 256, 16, 64)


def unbiased(inputs: int, outputs: int) -> nn.Module:
    return nn.Linear(inputs, outputs, bias=False)


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(192))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight


class LlamaBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = RmsNorm(), RmsNorm()
        self.query, self.key, self.value = (unbiased(192, width) for width in (192, 64, 64))
        self.project = unbiased(192, 192)
        self.gate, self.up, self.down = unbiased(192, 512), unbiased(192, 512), unbiased(512, 192)
        angles = torch.outer(torch.arange(128.0), 1e4 ** (torch.arange(16.0) / -16)).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def rotated(self, x: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * self.cos + torch.cat([-second, first], -1) * self.sin

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        query, key, value = (
            layer(normed).unflatten(-1, (-1, 32)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = scaled_dot_product_attention(
            self.rotated(query), self.rotated(key), value, is_causal=True, enable_gqa=True
        )
        y = x + self.project(attended.transpose(1, 2).flatten(2))
        normed = self.norm2(y)
        return y + self.down(silu(self.gate(normed)) * self.up(normed))


def llama() -> Workload:
    layers = [nn.Embedding(2048, 192), *(LlamaBlock() for _ in range(3))]
    return language_model([*layers, RmsNorm(), unbiased(192, 2048)], 2048, 4, 128)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(64, 128, batch_first=True)
        self.gru = nn.GRU(128, 128, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(self.lstm(x)[0])[0]


def recurrent() -> Workload:
    return language_model([nn.Embedding(96, 64), Recurrent(), nn.Linear(128, 96)], 96, 32, 48)


class EncoderBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(128), nn.LayerNorm(128)
        self.qkv, self.project = nn.Linear(128, 384), nn.Linear(128, 128)
        self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 128)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        heads = self.qkv(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(*heads.unbind(), mask, 0.1 if self.training else 0)
        y = self.norm1(x + self.dropout(self.project(attended.transpose(1, 2).flatten(2))))
        return self.norm2(y + self.dropout(self.down(gelu(self.up(y)))))


class Encoder(nn.Module):
    """Classifies a text by its first token. Token 0 is padding."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(1000, 128)
        self.positions = nn.Parameter(torch.randn(64, 128))
        self.first, self.second, self.head = EncoderBlock(), EncoderBlock(), nn.Linear(128, 4)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = (tokens != 0)[:, None, None]
        x = self.first(self.embed(tokens) + self.positions, mask)
        return self.head(self.second(x, mask)[:, 0])


def encoder() -> Workload:
    work = Workload(Encoder(), torch.randint(1, 1000, (16, 64)), torch.randint(4, (16,)))
    work.inputs.masked_fill_(torch.arange(64) >= torch.randint(32, 65, (16, 1)), 0)
    return work
