"""Write converter/tensorferry/schemas/tflite.json from the schema that the installed LiteRT ships.

That schema is Python code made by flatc, and importing it takes longer than a small conversion. This keeps its facts.
"""

import inspect
import json
import re
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

DESTINATION = Path(__file__).parents[1] / "converter/tensorferry/schemas/tflite.json"
FORMATS = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i", "Uint32": "I", "Int64": "q",
    "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip

# flatc does not say which table holds an op's options. Most are named after their op. These are not.
SHARED_OPTIONS = {
    "Pool2DOptions": ["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"],
    "ReducerOptions": ["MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"],
    "RandomOptions": ["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"],
    "Conv3DOptions": ["CONV_3D_TRANSPOSE"],
    "L2NormOptions": ["L2_NORMALIZATION"],
    "SequenceRNNOptions": ["UNIDIRECTIONAL_SEQUENCE_RNN"],
}


def pointer_field(getter):
    """The form and the type of a field that points elsewhere, from the code that reads it."""
    code = inspect.getsource(getter)
    if ".Union(" in code:
        return "union", ""
    if table := re.search(r"obj = (\w+)\(\)", code):
        return "tables" if ".Vector(" in code else "table", table[1]
    if ".Vector(" in code:
        return "vector", FORMATS[re.search(r"\.Get\(flatbuffers\.number_types\.(\w+)Flags", code)[1]]
    return "string", ""


def describe_schema():
    """Each enum as {number: name}, each table as {field: [slot, form, type, default]}, and each op's option table."""
    classes = {name: each for name, each in vars(schema).items() if isinstance(each, type)}
    tables = {name: {} for name, each in classes.items() if hasattr(each, "Init")}
    enums = {
        name: {str(number): case for case, number in vars(each).items() if not case.startswith("_")}
        for name, each in classes.items()
        if name not in tables and not hasattr(each, "InitFromObj")
    }
    adders = r"def (\w+?)Add([A-Z]\w*)\(builder, \w+\):\n +builder\.Prepend(\w+)Slot\((\d+), .*, (\S+)\)\n"
    for table, field, kind, slot, default in re.findall(adders, inspect.getsource(schema)):
        if kind in FORMATS:
            entry = "scalar", FORMATS[kind], bool(int(default)) if kind == "Bool" else json.loads(default)
        else:
            entry = *pointer_field(getattr(classes[table], field)), None
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", field).lower()
        tables[table][name] = [int(slot), *entry]
    by_name = {name.upper(): name for name, fields in tables.items() if fields}
    options = {op: by_name.get(op.replace("_", "") + "OPTIONS") for op in enums["BuiltinOperator"].values()}
    options |= {op: table for table, ops in SHARED_OPTIONS.items() for op in ops}
    return {"enums": enums, "tables": tables, "options": {op: table for op, table in options.items() if table}}


def one_entry_per_line(sections):
    def section(entries):
        return ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())

    return "{" + ",\n".join(f'"{name}": {{\n{section(entries)}\n}}' for name, entries in sections.items()) + "}\n"


if __name__ == "__main__":
    DESTINATION.write_text(one_entry_per_line(describe_schema()))
