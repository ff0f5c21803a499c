"""The record of a Keras file as a source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorferry.formats import Opened, Source
from tensorferry_importers.keras.recognising import is_keras, keras_files, weights_in

if TYPE_CHECKING:
    from tensorferry.ir import Module


def _read(file: Opened, signature: str | None, tags: Sequence[str]) -> Module:
    from tensorferry_importers.keras.reading import read_keras

    return read_keras(file)


KERAS = Source("keras", "a Keras file", is_keras, _read, "tf", runtime="keras", locate=weights_in, files=keras_files)
FORMATS = (KERAS,)
