"""A Keras file to IR: the graph that the child has traced, with the model's inputs and outputs as its signature."""

from __future__ import annotations

import os
from functools import partial

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.formats import Opened
from tensorferry.interface.names import Endpoints
from tensorferry.interface.records import DEFAULT_SIGNATURE, Signature, Signatures
from tensorferry.ir import Module
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.format import KERAS
from tensorferry.runtimes.keras.records import Loading, Traced, Whole
from tensorferry.runtimes.program import Died, Opening
from tensorferry.schemas.tf_records import SavedValues
from tensorferry_importers.keras.recognising import folder_of, has_only_weights
from tensorferry_importers.tensorflow.graphdef import Graph


def read_keras(file: Opened) -> Module:
    label = file.path or "the model"
    if not folder_of(file.path) and has_only_weights(file.data):
        hint = "build the model in Python, load these weights into it, and save it with model.save('model.keras')"
        raise BadInput(f"{label} holds no layers: it has only a model's weights, or it is damaged", hint)
    plugins = [os.path.abspath(each) if each.endswith(".py") else each for each in file.plugins]
    model = os.path.abspath(file.path) if file.path else bytes(file.data)
    opening = Opening(model, trust=file.trust, details=Loading(plugins, is_reused=False))
    try:
        with Remote(KERAS, opening) as program:
            traced: Traced = program.call("traced")
    except BadInput as error:
        raise BadInput(f"{label} {error.reason}", error.hint) from None
    except Died as error:
        raise BadInput(f"{label} cannot be loaded, and may be damaged: {error.reason}") from None
    module = Graph(memoryview(traced.graph)).module()
    variables = {name: partial(np.asarray, array) for name, array in traced.variables.items()}
    tables = {name: [partial(np.asarray, array) for array in pair] for name, pair in traced.tables.items()}
    module.attach(SavedValues(variables, tables))
    tensors = Endpoints(module).tensors
    types = {
        name: tensors[name.removesuffix(":0")].type for name in (*traced.inputs.values(), *traced.outputs.values())
    }
    signature = Signature(DEFAULT_SIGNATURE, traced.inputs, traced.outputs, types)
    module.attach(Signatures({signature.name: signature}, signature))
    inputs = {name.removesuffix(":0"): types[name].known_sizes for name in traced.inputs.values()}
    outputs = frozenset(name.removesuffix(":0") for name in traced.outputs.values())
    module.attach(Whole(opening._replace(details=Loading(plugins, is_reused=True)), inputs, outputs))
    return module
