"""Build the models that are timed: python -m benchmarks.models FOLDER. Weights are seeded and random."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from benchmarks import text_models

IMAGE = (224, 224, 3)
CHAIN = ("Tanh", "Abs", "Exp", "Neg")


def application(path: Path, name: str) -> None:
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=IMAGE)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # one batch then sets the statistics, so that values keep an ordinary size
    model(np.random.default_rng(0).random((4, *IMAGE), np.float32) * 255, training=True)
    if path.suffix == ".keras":
        model.save(path)
    else:
        model.export(path, verbose=False)


def jax_export(folder: Path, saved: Path) -> None:
    """Keras takes its backend when it is imported, so this needs a process of its own."""
    script = "import keras, sys; keras.saving.load_model(sys.argv[1]).export(sys.argv[2], verbose=False)"
    subprocess.run([sys.executable, "-c", script, saved, folder], env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)


def transformer(folder: Path, width: int = 1024, depth: int = 20) -> None:
    """With these sizes its weights take 1 GB."""
    layers = keras.layers
    x = tokens = keras.Input((32, width), batch_size=1)
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(16, width // 16)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(x)))
    keras.Model(tokens, x).export(folder, verbose=False)


def tflite(path: Path, saved: Path, int8: bool) -> None:
    loaded = tf.saved_model.load(saved)
    function = tf.function(loaded.serve).get_concrete_function(tf.TensorSpec((1, *IMAGE)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], loaded)
    if int8:
        images = np.random.default_rng(0).random((2, 1, 1, *IMAGE), np.float32) * 255
        converter.optimizations, converter.representative_dataset = (
            [tf.lite.Optimize.DEFAULT],
            lambda: map(list, images),
        )
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def graph_chain(path: Path, length: int) -> None:
    graph, float32 = tf.compat.v1.GraphDef(), {"type": "DT_FLOAT"}
    graph.node.add(name="0", op="Placeholder", attr={"dtype": float32, "shape": {"shape": {"dim": [{"size": 16}]}}})
    for at in range(length):
        graph.node.add(name=str(at + 1), op=CHAIN[at % len(CHAIN)], input=[str(at)], attr={"T": float32})
    path.write_bytes(graph.SerializeToString())


def tflite_chain(path: Path, length: int) -> None:
    codes = [getattr(schema.BuiltinOperator, kind.upper()) for kind in CHAIN]
    main = schema.SubGraphT(inputs=[0], outputs=[length])
    main.tensors = [schema.TensorT(shape=[16], name=str(at)) for at in range(length + 1)]
    main.operators = [schema.OperatorT(at % len(CHAIN), [at], [after]) for at, after in pairwise(range(length + 1))]
    kinds = [schema.OperatorCodeT(code, builtinCode=code) for code in codes]
    flatbuffer_utils.write_model(schema.ModelT(3, kinds, [main], buffers=[schema.BufferT()]), str(path))


def build(folder: Path) -> None:
    def make(name: str, builder: Callable[..., None], *arguments: Any) -> None:
        if not (folder / name).exists():
            print(f"building {name}", file=sys.stderr)
            builder(unfinished := folder / f"unfinished{Path(name).suffix}", *arguments)
            unfinished.rename(folder / name)
            keras.backend.clear_session()

    (folder / "zoo").mkdir(parents=True, exist_ok=True)
    for name in "ResNet50", "EfficientNetB0", "MobileNet", "MobileNetV2":
        make(name, application, name)
    make("EfficientNetB0.keras", application, "EfficientNetB0")
    make("EfficientNetB0_jax", jax_export, folder / "EfficientNetB0.keras")
    make("ResNet50.tflite", tflite, folder / "ResNet50", False)
    for name in "EfficientNetB0", "MobileNet", "MobileNetV2":
        make(f"zoo/{name}_float.tflite", tflite, folder / name, False)
        make(f"zoo/{name}_int8.tflite", tflite, folder / name, True)
    for length in 10_000, 100_000:
        make(f"chain{length}.pb", graph_chain, length)
        make(f"chain{length}.tflite", tflite_chain, length)
    make("transformer", transformer)
    make("encoder", text_models.encoder)
    make("decoder", text_models.decoder)
    for kind in "LSTM", "GRU":
        make(kind, text_models.recurrent, kind, False)
        make(f"masked_{kind}", text_models.recurrent, kind, True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
