"""Comparing IR by its structure."""

import re

from tensorferry.ir.parser import parse_module
from tensorferry.ir.printer import module_text
from tensorferry.ir.verifier import verify_module


def canonical(module):
    """Its text, without the locations and with the attributes in order."""
    module = parse_module(module) if isinstance(module, str) else module
    verify_module(module)
    for op in module.walk():
        op.attrs = dict(sorted(op.attrs.items()))
    return re.sub(r" loc\(.*\)$", "", module_text(module), flags=re.MULTILINE)


def kinds(module):
    """The ops of `@main` in order, constants and terminators aside."""
    return [
        op.kind for op in module.main.body.walk() if op.kind.lower() not in ("const", "constant", "return", "yield")
    ]
