"""Models that JAX exports. TensorFlow runs their XlaCallModule for the expected values."""

import os
from functools import partial

os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
from jax.experimental import jax2tf
from jaxlib.mlir.dialects import stablehlo

from tests.support.cases import tf_graph

__all__ = ["jax", "jax_model", "module_model", "stablehlo"]


def _shape_spec(operand):
    """Open axes of one size share a symbol, as the batch of two inputs does."""
    return ", ".join(f"n{size}" if axis in operand.open else "_" for axis, size in enumerate(operand.array.shape))


def _exported(*tensors, function, shapes, **options):
    return jax2tf.convert(function, polymorphic_shapes=shapes, with_gradient=False, **options)(*tensors)


def jax_model(row):
    """The row's `function` of its operands. Its other attributes are options of jax2tf."""
    row.attrs.setdefault("shapes", [_shape_spec(each) if each.open else None for each in row.operands])
    return tf_graph(_exported, row)


def call_module(*tensors, bytecode, results):
    from tensorflow.compiler.tf2xla.python import xla

    types, shapes = [dtype for dtype, _ in results], [shape for _, shape in results]
    return xla.call_module(tensors, version=9, module=bytecode, Tout=types, Sout=shapes, platforms=["CPU"])


def _called_text(*tensors, text, results):
    return call_module(*tensors, bytecode=stablehlo.serialize_portable_artifact_str(text, "1.9.0"), results=results)


module_model = partial(tf_graph, _called_text)  # of a module that is written by hand, for what JAX never writes
