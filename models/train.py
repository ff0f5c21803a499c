"""Train the sample network on scikit-learn's handwritten digits, and save it in every source format.

Run it with `make models`. The README beside it credits the data.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent


def network() -> keras.Model:
    layers = keras.layers
    image = keras.Input((8, 8, 1), name="image")
    x = layers.Conv2D(16, 3, padding="same", use_bias=False)(image)
    x = layers.Activation("swish")(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Add()([x, layers.DepthwiseConv2D(3, padding="same", activation="swish")(x)])
    x = layers.Conv2D(24, 3, strides=2, padding="same", activation="swish")(x)
    x = layers.Flatten()(layers.MaxPooling2D()(x))
    return keras.Model(image, layers.Dense(10, activation="softmax")(x), name="digits")


def save_frozen(saved: Path, path: Path) -> None:
    loaded = tf.saved_model.load(saved)
    frozen = convert_variables_to_constants_v2(loaded.signatures["serving_default"])
    graph = frozen.graph.as_graph_def()
    graph.ClearField("debug_info")  # it holds the paths of the machine that trained it
    path.write_bytes(graph.SerializeToString())


def save_tflite(saved: Path, path: Path, calibration: Any = None) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved))
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(images, digits.target, random_state=0)
    model = network()
    model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train_images, train_labels, epochs=15, verbose=0)
    print(f"accuracy on held-out digits: {model.evaluate(test_images, test_labels, verbose=0)[1]:.1%}")

    saved = HERE / "digits"
    shutil.rmtree(saved, ignore_errors=True)
    model.export(saved, verbose=False)
    save_frozen(saved, HERE / "digits.pb")
    save_tflite(saved, HERE / "digits_float.tflite")
    save_tflite(saved, HERE / "digits_int8.tflite", train_images[:300])
    np.savez_compressed(HERE / "digits.npz", image=test_images[:1])
    np.savez_compressed(HERE / "digits_samples.npz", image=train_images[:300])


if __name__ == "__main__":
    main()
