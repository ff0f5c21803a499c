"""The generated files, held against the installed TensorFlow. A newer one may have more, but nothing that differs."""

import subprocess
import sys

import tensorflow as tf
from google.protobuf import descriptor_pb2

from tensorferry.ir.types import i32
from tensorferry.schemas.tf_ops import attribute_defaults, is_stateful, op_defs, op_schema, read_schema
from tensorferry.schemas.tf_protos import packaged
from tensorferry.schemas.tf_values import DATA_TYPE_OF
from tools.generate_tensorflow_schemas import descriptor_set, op_list


def declared_fields(files):
    messages = [(f"{file.package}.{message.name}", message) for file in files for message in file.message_type]
    for name, message in messages:
        messages += [(f"{name}.{nested.name}", nested) for nested in message.nested_type]
    return {(name, f.number): (f.name, f.type, f.label, f.type_name) for name, m in messages for f in m.field}


def test_messages_agree_with_tensorflow():
    ours = declared_fields(descriptor_pb2.FileDescriptorSet.FromString(packaged("tf_protos.binpb")).file)
    theirs = declared_fields(descriptor_set().file)
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 0.95 * len(ours)
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}


def test_ops_agree_with_tensorflow():
    shared = [op for op in op_list().op if op.name in op_defs() and "TPU" not in op.name and "Xla" not in op.name]
    assert len(shared) > 1400
    for op in shared:
        ours, theirs = op_schema(op.name), read_schema(op)
        assert [arg.name for arg in ours.outputs] == [arg.name for arg in theirs.outputs], op.name
        for name in ours.defaults.keys() & theirs.defaults.keys():
            assert repr(ours.defaults[name]) == repr(theirs.defaults[name]), (op.name, name)


def test_data_types_agree_with_tensorflow():
    for element, number in DATA_TYPE_OF.items():
        assert not number or tf.as_dtype(number).name == element.label


def test_defaults_are_those_that_change_results():
    assert attribute_defaults("Shape") == {"out_type": i32}
    assert attribute_defaults("Sum") == {"keep_dims": False}
    assert attribute_defaults("MatMul") == {"transpose_a": False, "transpose_b": False}
    assert attribute_defaults("NoSuchOp") == {}


def test_internal_and_unknown_ops():
    assert not is_stateful("_MklSwish")
    assert is_stateful("RandomUniform")
    assert is_stateful("NoSuchOp")


def test_reading_needs_no_tensorflow():
    code = "from tensorferry_importers.tensorflow import savedmodel, text"
    code += "; import sys; exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
