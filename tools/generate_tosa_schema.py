"""Write converter/tensorferry/schemas/tosa.json from the flatbuffer schema that tosa-tools ships beside its tools."""

import re
import shutil
from pathlib import Path

from tools.generate_tflite_schema import one_entry_per_line

DESTINATION = Path(__file__).parents[1] / "converter/tensorferry/schemas/tosa.json"
FORMATS = {"bool": "?", "ubyte": "B", "int32": "i", "uint32": "I", "uint64": "Q", "ulong": "Q"}


def numbered(cases, first):
    numbers, number = {}, first
    for case, given in re.findall(r"(\w+)(?: *= *(\d+))?", cases):
        number = int(given or number)
        numbers[case], number = number, number + 1
    return numbers


def describe_schema():
    """Each enum or union as {case: number}, and each table as {field: [slot, form, type, default]}.

    `enum_fields` has the enum of each field that holds one.
    """
    text = re.sub(r"//.*", "", Path(shutil.which("tosa-translate")).with_name("tosa.fbs").read_text())
    enums = {name: numbered(cases, 0) for name, cases in re.findall(r"enum (\w+) *: *uint32 *\{(.*?)\}", text, re.S)}
    unions = {name: numbered(cases, 1) for name, cases in re.findall(r"union (\w+) *\{(.*?)\}", text, re.S)}
    tables, enum_fields = {}, {}
    for table, body in re.findall(r"table (\w+) *\{(.*?)\}", text, re.S):
        fields = tables[table] = {}
        for name, is_list, type, default in re.findall(r"(\w+) *: *(\[?)(\w+)\]?(?: *= *([-\w]+))?[^;]*;", body):
            if type in unions:
                fields[f"{name}_type"] = [len(fields), "scalar", "B", 0]
                entry = "union", "", None
            elif type == "string":
                entry = "strings" if is_list else "string", "", None
            elif type in FORMATS and is_list:
                entry = "vector", FORMATS[type], None
            elif type in FORMATS or type in enums:
                entry = "scalar", FORMATS.get(type, "I"), default == "true" if type == "bool" else int(default or 0)
            else:
                entry = "tables" if is_list else "table", type, None
            fields[name] = [len(fields), *entry]
            if type in enums:
                enum_fields[name] = type
    return {"enums": enums | unions, "tables": tables, "enum_fields": enum_fields}


if __name__ == "__main__":
    DESTINATION.write_text(one_entry_per_line(describe_schema()))
