"""Convert a model in this process, and run what was written."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from tensorferry import pipeline
from tensorferry.formats import Formats
from tensorferry.ir.verifier import verify_module
from tensorferry.rewrite.blockers import find_blockers, refuse
from tensorferry.rewrite.mistakes import blaming_flaws
from tests.support.core_runtime import CoreProgram


def converted(data, target, *, quantized="exact", **given):
    """The module in the target's ops. It raises what `convert` would."""
    formats = Formats()
    options = {name: given.pop(name) for name in formats.options if name in given}
    module = pipeline.read(data, **given)
    if target == "core":
        with blaming_flaws(module):
            pipeline.to_core(module, quantized)
        blockers = find_blockers(module)
    else:
        record = formats.target(target)
        if record.takes("quantized", quantized):
            options["quantized"] = quantized
        blockers = pipeline.to_target(module, record, options)
    refuse(f"the model cannot be written as {target}", blockers)
    verify_module(module)
    return module


def run_module(module, target, calls, **options):
    """The outputs of each call, one after the other, so that state is carried."""
    if target == "core":
        program = CoreProgram(module)
        return [program.run(arrays) for arrays in calls]
    with tempfile.TemporaryDirectory() as folder:
        run = {"tosa": run_tosa, "onnx": run_onnx, "graphdef": run_graphdef, "tflite": run_tflite}[target]
        return run(module, Path(folder), calls, **options)


def run_tosa(module, folder, calls):
    from tensorferry.ir.parser import parse_module
    from tensorferry.runtimes.tosa import TosaProgram
    from tensorferry_exporters.tosa.text import write_tosa
    from tests.support.tosa_tools import validate

    with open(path := folder / "model.mlir", "wb") as file:
        write_tosa(module, file)
    validate(path)
    written = parse_module(path.read_text())
    program, dtypes = TosaProgram(written), [argument.element.dtype for argument in written.main.body.arguments]
    return [
        program.run([np.asarray(a).astype(dtype) for a, dtype in zip(arrays, dtypes, strict=True)]) for arrays in calls
    ]


def run_onnx(module, folder, calls):
    import onnx
    import onnxruntime

    from tensorferry_exporters.onnx.writer import write_onnx

    with open(path := folder / "model.onnx", "wb") as file:
        write_onnx(module, file, None)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    state_names = [each.name for each in session.get_overridable_initializers()]
    results, state = [], {}
    for arrays in calls:
        outputs = session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)) | state)
        own = len(outputs) - len(state_names)
        state = dict(zip(state_names, outputs[own:]))
        results.append(outputs[:own])
    return results


def run_graphdef(module, folder, calls):
    import tensorflow as tf

    from tensorferry_exporters.tensorflow.graphdef import tensor_names, write_graphdef

    with open(path := folder / "model.pb", "wb") as file:
        write_graphdef(module, file)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    inputs, outputs = tensor_names(module)
    return run_graph(graph, outputs, [dict(zip(inputs, arrays, strict=True)) for arrays in calls])


def run_tflite(module, folder, calls, kernels=None):
    """By default as users run it. But a .tflite source runs on the reference kernels, as for its expected values."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    from tensorferry_exporters.tflite.writer import write_tflite

    with open(path := folder / "model.tflite", "wb") as file:
        write_tflite(module, file)
    kernels = OpResolverType[kernels or ("BUILTIN_REF" if module.format == "tflite" else "AUTO")]
    interpreter, results = Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=kernels), []
    for arrays in calls:
        pairs = list(zip(interpreter.get_input_details(), map(np.asarray, arrays), strict=True))
        for details, array in pairs:
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()
        for details, array in pairs:
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        results.append([_fetched(interpreter, details) for details in interpreter.get_output_details()])
    return results


def _fetched(interpreter, details):
    if 0 in details["shape"]:  # LiteRT's Python binding refuses to copy no entries
        return np.empty(details["shape"], details["dtype"])
    return interpreter.get_tensor(details["index"])


def run_graph(graph, outputs, feeds):
    """The outputs for each mapping of inputs. Only oneDNN has CPU kernels for some ops, such as channels-first ones.

    So that no test depends on whether that is on, XLA runs what the plain kernels refuse.
    """
    import tensorflow as tf

    try:
        with session_on(graph) as session:
            return [session.run(outputs, feed) for feed in feeds]
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, tf.errors.InternalError):
        imported = partial(tf.import_graph_def, graph.as_graph_def(), return_elements=outputs)
        compiled = tf.function(lambda feed: imported(feed), jit_compile=True, autograph=False)
        return [[result.numpy() for result in compiled(feed)] for feed in feeds]


def session_on(graph):
    """Grappler takes far longer than a small graph does, so it is off."""
    import tensorflow as tf

    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=graph, config=config)
