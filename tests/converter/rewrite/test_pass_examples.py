import re

import pytest

from tensorferry.api.catalog import catalog, passes_of
from tensorferry.api.opt import parse_passes
from tensorferry.ir.parser import parse_module
from tensorferry.toolkit import Toolkit
from tests.support.ir_text import canonical


@pytest.mark.parametrize("entry", catalog(Toolkit()).passes, ids=lambda entry: entry.name)
def test_the_example_is_what_the_pass_does(entry):
    options = re.match(r"// options: (.*)", entry.before)
    ((declared, values),) = parse_passes(entry.name + (f"{{{options[1]}}}" if options else ""), passes_of(Toolkit()))
    module = parse_module(entry.before)
    declared.run(module, **values)
    assert canonical(module) == canonical(entry.after)
    assert canonical(entry.before) != canonical(entry.after)
