"""Write TensorFlow's message definitions and op table into `tensorferry.schemas`, so converting need not import it.

python tools/generate_tensorflow_schemas.py
"""

from pathlib import Path

from google.protobuf import descriptor_pb2
from tensorflow.core.framework import op_def_pb2, variable_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2
from tensorflow.python.client import pywrap_tf_session

SCHEMAS = Path(__file__).parent.parent / "converter" / "tensorferry" / "schemas"
ROOTS = (saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2, variable_pb2)


def descriptor_set():
    """The files that `ROOTS` need, each after those that it imports."""
    files = {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files.setdefault(file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb))

    for root in ROOTS:
        add(root.DESCRIPTOR)
    return descriptor_pb2.FileDescriptorSet(file=files.values())


def op_list():
    """Every registered op, internal ones too, without its prose."""
    buffer = pywrap_tf_session.TF_GetAllOpList()
    ops = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer))
    for op in ops.op:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    return op_def_pb2.OpList(op=sorted(ops.op, key=lambda op: op.name))


if __name__ == "__main__":
    (SCHEMAS / "tf_protos.binpb").write_bytes(descriptor_set().SerializeToString(deterministic=True))
    (SCHEMAS / "tf_ops.binpb").write_bytes(op_list().SerializeToString(deterministic=True))
