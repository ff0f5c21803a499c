import json

from tensorferry.schemas import tflite
from tools.generate_tflite_schema import DESTINATION, describe_schema


def test_the_table_agrees_with_the_installed_schema():
    """A schema only grows, so a newer LiteRT may know more, but never otherwise."""
    ours, installed = json.loads(DESTINATION.read_text()), describe_schema()
    assert ours["options"].items() <= installed["options"].items()
    for section in "enums", "tables":
        for name, entries in ours[section].items():
            assert entries.items() <= installed[section][name].items(), name


def test_every_table_of_options_has_its_op():
    assert {name for name, fields in tflite.TABLES.items() if fields and name.endswith("Options")} == set(
        tflite.OPTION_TABLES.values()
    )


def test_every_option_of_one_byte_is_a_known_enum():
    """Otherwise a lowering would get a bare number."""
    fields = [field for table in tflite.OPTION_TABLES.values() for field in tflite.TABLES[table].items()]
    bytes_ = {name for name, (_, form, type, _) in fields if (form, type) == ("scalar", "b")}
    assert bytes_ - set(tflite.OPTION_ENUMS) == {"composite_attributes_format"}
    assert all(map(tflite.enum_cases, tflite.OPTION_ENUMS.values()))
