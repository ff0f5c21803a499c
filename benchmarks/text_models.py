"""Models that read tokens, at the widths of real ones. Their lengths are open, and the token 0 is padding."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

VOCABULARY = 8000


def _tokens() -> Any:
    keras.utils.set_random_seed(0)
    return keras.Input((None,), dtype="int32", name="tokens")


def encoder(folder: Path, width: int = 384, heads: int = 12, depth: int = 6) -> None:
    """As large as MiniLM, with a padding mask."""
    tokens = _tokens()
    x, mask = layers.Embedding(VOCABULARY, width)(tokens), ops.expand_dims(ops.not_equal(tokens, 0), 1)
    for _ in range(depth):
        attended = layers.MultiHeadAttention(heads, width // heads)(x, x, attention_mask=mask)
        x = layers.LayerNormalization()(x + attended)
        hidden = ops.gelu(layers.Dense(4 * width)(x), approximate=True)  # tf2onnx refuses the exact one
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    keras.Model(tokens, x).export(folder, verbose=False)


def _rotated(x: Any) -> Any:
    """Rotary embeddings, on [batch, length, heads, size]."""
    rates = np.tile(10000 ** -np.linspace(0, 1, x.shape[-1] // 2, endpoint=False, dtype=np.float32), 2)
    angles = ops.cast(ops.arange(ops.shape(x)[1]), "float32")[None, :, None, None] * rates
    first, second = ops.split(x, 2, axis=-1)
    return x * ops.cos(angles) + ops.concatenate([-second, first], axis=-1) * ops.sin(angles)


def _causal_attention(parts: list[Any]) -> Any:
    query, key, value = _rotated(parts[0]), _rotated(parts[1]), parts[2]
    key, value = (ops.repeat(each, query.shape[2] // each.shape[2], axis=2) for each in (key, value))
    scores = ops.einsum("bthd,bshd->bhts", query, key) * query.shape[-1] ** -0.5
    places = ops.arange(ops.shape(query)[1])
    weights = ops.softmax(ops.where(places[:, None] >= places[None, :], scores, -1e9))
    return ops.einsum("bhts,bshd->bthd", weights, value)


def decoder(folder: Path, width: int = 576, heads: int = 9, groups: int = 3, depth: int = 4) -> None:
    """The layers of SmolLM-135M: causal attention with shared keys, rotary embeddings and RMS norms."""
    tokens, size = _tokens(), width // heads
    x = layers.Embedding(VOCABULARY, width)(tokens)
    for _ in range(depth):
        normal = layers.RMSNormalization()(x)
        parts = [layers.EinsumDense("btw,whd->bthd", (None, count, size))(normal) for count in (heads, groups, groups)]
        attended = layers.Lambda(_causal_attention, output_shape=(None, heads, size))(parts)
        x = x + layers.EinsumDense("bthd,hdw->btw", (None, width))(attended)
        normal = layers.RMSNormalization()(x)
        gate, hidden = (layers.Dense(width * 8 // 3, use_bias=False)(normal) for _ in range(2))
        x = x + layers.Dense(width, use_bias=False)(ops.silu(gate) * hidden)
    keras.Model(tokens, x).export(folder, verbose=False)


def recurrent(folder: Path, kind: str, masked: bool, units: int = 128) -> None:
    """A tagger with one bidirectional layer."""
    tokens, layer = _tokens(), getattr(layers, kind)
    x = layers.Embedding(VOCABULARY, units, mask_zero=masked)(tokens)
    x = layers.Bidirectional(layer(units, return_sequences=True))(x)
    keras.Model(tokens, layers.Dense(16)(x)).export(folder, verbose=False)
