"""Five kinds of small model for the quantizer: python -m benchmarks.trained FOLDER.

Random weights would not show what rounding does to a real model, so each is trained for some seconds on a made task.
Four of those use scikit-learn's handwritten digits, which models/README.md credits. Each model's folder gets the
SavedModel, samples to calibrate with, and as many others to measure with.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from sklearn.datasets import load_digits

DIGITS = load_digits()
IMAGES, LABELS = (DIGITS.images / 16).astype(np.float32), DIGITS.target
Trained = tuple[Any, np.ndarray]  # a Keras model or a module that can be called, and inputs that it has not seen


def fitted(model: keras.Model, x: np.ndarray, y: Any, loss: Any, epochs: int) -> Trained:
    model.compile(keras.optimizers.Adam(5e-3), loss, steps_per_execution=11)
    model.fit(x[:-400], tf.nest.map_structure(lambda each: each[:-400], y), epochs=epochs, verbose=0)
    return model, x[-400:]


def scenes() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A digit somewhere on a noisy ground: the images, the class of each pixel, and each digit's corner."""
    rng = np.random.default_rng(0)
    images, classes = (
        rng.normal(0, 0.1, (len(IMAGES), 32, 32, 1)).astype(np.float32),
        np.full((len(IMAGES), 32, 32), 10),
    )
    corners = rng.integers(0, 24, (len(IMAGES), 2))
    for image, pixels, (top, left), digit, label in zip(images, classes, corners, IMAGES, LABELS):
        image[top : top + 8, left : left + 8, 0] += digit
        pixels[top : top + 8, left : left + 8][digit > 0.3] = label
    return images, classes, corners


def block(x: Any, layer: keras.Layer, activation: str | None) -> Any:
    return layers.Activation(activation)(layers.BatchNormalization(momentum=0.9)(layer(x)))


def detector() -> Trained:
    """Inverted residuals, and a head that gives a box and class scores for each cell of a grid."""
    images, _, corners = scenes()
    x = block(image := keras.Input((32, 32, 1)), layers.Conv2D(16, 3, 2, "same"), "hard_silu")
    for stride in 2, 1, 2, 1:
        y = block(block(x, layers.Conv2D(48, 1), "hard_silu"), layers.DepthwiseConv2D(3, stride, "same"), "hard_silu")
        y = block(y, layers.Conv2D(16, 1), None)
        x = y if stride > 1 else x + y
    boxes, scores = (layers.Reshape((16, size))(layers.Conv2D(size, 3, padding="same")(x)) for size in (2, 10))
    offsets = (corners[:, None] + 4) / 8 - np.indices((4, 4)).reshape(2, 16).T
    is_inside = ((offsets >= 0) & (offsets < 1)).all(axis=2, keepdims=True)
    targets = [offsets * is_inside, np.eye(10)[LABELS][:, None] * is_inside]
    return fitted(keras.Model(image, [boxes, ops.sigmoid(scores)]), images, targets, ["mse", "binary_crossentropy"], 8)


def segmenter() -> Trained:
    """A U-Net, with a transposed convolution, a resize and joined skips."""
    images, classes, _ = scenes()
    fine = block(image := keras.Input((32, 32, 1)), layers.Conv2D(8, 3, padding="same"), "relu")
    middle = block(layers.MaxPooling2D()(fine), layers.Conv2D(16, 3, padding="same"), "relu")
    x = block(block(middle, layers.Conv2D(32, 3, 2, "same"), "relu"), layers.SeparableConv2D(32, 3, 1, "same"), "relu")
    x = layers.Concatenate()([block(x, layers.Conv2DTranspose(16, 2, 2), "relu"), middle])
    x = layers.UpSampling2D(interpolation="bilinear")(block(x, layers.Conv2D(16, 3, padding="same"), "relu"))
    model = keras.Model(image, layers.Conv2D(11, 1)(layers.Concatenate()([x, fine])))
    return fitted(model, images, classes, keras.losses.SparseCategoricalCrossentropy(from_logits=True), 4)


def audio() -> Trained:
    """Dilated convolutions that tell rising tones from falling ones. It takes a frame at a time, and keeps the past."""
    rng, time = np.random.default_rng(0), np.arange(40 * 64) / 64
    slopes = rng.uniform(-0.3, 0.3, (1200, 1))
    waves = np.sin(2 * np.pi * (rng.uniform(13, 19, (1200, 1)) + slopes * time / 2) * time) * rng.uniform(
        0.1, 1, (1200, 1)
    )
    frames = (waves + rng.normal(0, 0.05, waves.shape)).reshape(1200, 40, 64) * np.hanning(64)
    spectra = np.log(np.abs(np.fft.rfft(frames))[..., :32] + 0.01).astype(np.float32)
    convolutions = [layers.Conv1D(32, 3, padding="causal", dilation_rate=gap, activation="relu") for gap in (1, 2, 4)]
    model = keras.Sequential([keras.Input((40, 32)), *convolutions, head := layers.Dense(2)])
    fitted(
        model, spectra, np.repeat(slopes > 0, 40, 1), keras.losses.SparseCategoricalCrossentropy(from_logits=True), 10
    )
    return Streaming([each.get_weights() for each in (*convolutions, head)]), spectra[-50:].reshape(-1, 32)


class Streaming(tf.Module):
    def __init__(self, weights: list[list[np.ndarray]]) -> None:
        self.past = [tf.Variable(tf.zeros((2 * gap, 32))) for gap in (1, 2, 4)]
        self.layers = [(tf.constant(kernel.reshape(-1, len(bias))), tf.constant(bias)) for kernel, bias in weights]

    def __call__(self, x: Any) -> Any:
        for (kernel, bias), past in zip(self.layers, self.past):
            window = tf.concat([past, x], 0)
            past.assign(window[1:])
            x = tf.nn.relu(tf.reshape(window[:: past.shape[0] // 2], (1, 96)) @ kernel + bias)
        return x @ self.layers[-1][0] + self.layers[-1][1]


def lstm() -> Trained:
    """It reads a digit half a row at a time. TFLiteConverter quantizes an LSTM of Keras 3 only if that is unrolled."""
    model = keras.Sequential([keras.Input((16, 4)), layers.LSTM(48, unroll=True), layers.Dense(10)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return fitted(model, IMAGES.reshape(-1, 16, 4), LABELS, loss, 15)


def transformer() -> Trained:
    """Two blocks of attention. Its tokens are the places of a digit's dark pixels, padded with zeros and masked."""
    places = np.where(IMAGES.reshape(-1, 64) > 0.5, np.arange(1, 65), 0)
    tokens = keras.Input((28,), dtype="int32")
    x, mask = layers.Embedding(65, 32)(tokens), ops.expand_dims(tokens > 0, 1)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x, attention_mask=mask))
        x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(x)))
    model, loss = keras.Model(tokens, layers.Dense(10)(x[:, 0])), keras.losses.SparseCategoricalCrossentropy(True)
    return fitted(model, -np.sort(-places)[:, :28].astype(np.int32), LABELS, loss, 8)


def build(folder: Path) -> None:
    for train in detector, segmenter, audio, lstm, transformer:
        if not (place := folder / train.__name__).joinpath("test.npy").exists():
            print(f"training {train.__name__}", file=sys.stderr)
            keras.utils.set_random_seed(0)
            model, inputs = train()
            specs = [tf.TensorSpec((1, *inputs.shape[1:]), inputs.dtype, "x")]
            if isinstance(model, keras.Model):
                model.export(place / "model", input_signature=specs, verbose=False)
            else:
                tf.saved_model.save(model, str(place / "model"), tf.function(model.__call__, specs, autograph=False))
            for name, half in zip(("calibration.npy", "test.npy"), np.split(inputs, 2)):
                np.save(place / name, half)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
