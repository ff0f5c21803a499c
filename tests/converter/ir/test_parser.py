"""Reading MLIR text, as other tools write it and as accidents leave it."""

import random
import re

import numpy as np
import pytest

import tensorferry
from tensorferry import BadInput, pipeline
from tensorferry.ir import SourceTensor
from tensorferry.ir.parser import parse_module
from tensorferry.ir.printer import module_text
from tests.support.command import MODELS

ABS = '%y = "tosa.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>'


def function(*lines):
    return "\n".join(
        ["func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {", *lines, "return %y : tensor<2xf32>", "}"]
    )


def constant(literal, type):
    return f'%c = "tosa.const"() <{{values = {literal} : {type}}}> : () -> {type}'


CONSTANTS = {
    "nested": ("dense<[[1, 2], [3, -4]]>", "tensor<2x2xi32>", [[1, 2], [3, -4]]),
    "signless": ("dense<255>", "tensor<2xi8>", [-1, -1]),
    "bits of a float": ("dense<[0xFF800000, 1.5e+00]>", "tensor<2xf32>", [-np.inf, 1.5]),
    "hex": ('dense<"0x01000200">', "tensor<2xi16>", [1, 2]),
    "48 bits": ('dense<"0xFFFFFFFFFFFF020000000000">', "tensor<2xi48>", [-1, 2]),
    "packed bools": ('dense<"0x05">', "tensor<3xi1>", [True, False, True]),
    "empty": ("dense<>", "tensor<0xindex>", []),
}


@pytest.mark.parametrize(("literal", "type", "values"), CONSTANTS.values(), ids=CONSTANTS)
def test_constants(literal, type, values):
    assert parse_module(constant(literal, type)).main.body.results[0].constant.tolist() == values


def test_a_resource_is_read_from_the_end_of_the_file():
    text = constant("dense_resource<w>", "tensor<2xi8>") + '{-# dialect_resources: {builtin: {w: "0x040000000709"}} #-}'
    assert parse_module(text).main.body.results[0].constant.tolist() == [7, 9]


@pytest.mark.parametrize(
    ("location", "source"),
    [
        ('"a"', SourceTensor("a")),
        ("#later", SourceTensor("a;b")),
        ('fused<-128>["a"]', SourceTensor("a", -128)),
        ('callsite("a" at "f.py":1:2)', SourceTensor("a")),
        ('"f.mlir":3:4', None),
        ("unknown", None),
    ],
)
def test_a_location_names_the_source_tensor(location, source):
    text = function(f"{ABS} loc({location})") + '\n#later = loc("a;b"("f":0:0))'
    assert parse_module(text).main.body.results[0].source == source


BROKEN = {
    "line 2, column 17: %z is not defined": function(ABS.replace("%x", "%z")),
    "line 3, column 1: %y is defined twice": function(ABS, ABS),
    "line 2, column 17: %x is a float32.2., but is used as a float32.3.": function(
        ABS.replace("(tensor<2", "(tensor<3")
    ),
    "line 2, column 6: expected an op in generic syntax": function("%y = tosa.abs %x"),
    "line 2, column 33: 'f33' is not a type": function(ABS.replace("f32", "f33", 1)),
    "line 2, column 20: expected ':', but the text is cut short": function(ABS)[:73],
    "line 1, column 32: these values do not fill": constant("dense<[1, 2]>", "tensor<3xi8>"),
    "line 1, column 41: this is not hexadecimal": constant('dense<"0xZZ">', "tensor<1xi8>"),
    "nesting is past the limit": '"a.b"() {x = ' + "[" * 100_000,
    "holds no function": "// nothing",
}


@pytest.mark.parametrize(("words", "text"), BROKEN.items(), ids=BROKEN)
def test_broken_text_is_refused_with_its_place(words, text):
    with pytest.raises(BadInput, match=words):
        parse_module(text)


def samples():
    yield tensorferry.convert(MODELS / "digits_int8.tflite", to="tosa", verify=False).data.decode()
    for name in "digits_int8.tflite", "digits.pb":
        yield module_text(pipeline.read(MODELS / name))


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_what_is_printed_is_read_back_with_any_line_ends(line_end):
    for text in samples():
        again = module_text(parse_module(text.replace("\n", f" // a comment{line_end}")))
        assert again == module_text(parse_module(again))
        assert len(again.splitlines()) == len(text.splitlines())


@pytest.mark.parametrize("rounds", [300, pytest.param(20_000, marks=pytest.mark.slow)])
def test_mutated_text_is_read_or_refused(rounds):
    rng, refused = random.Random(0), 0
    short = (re.sub(r'dense<"0x\w{64,}">', "dense<1>", text) for text in samples())
    texts = [re.findall(r"\w+|\W", "\n".join(text.splitlines()[:25] + text.splitlines()[-4:])) for text in short]
    odd = "99999999999999999", "-1", "?", "*", "0x", "[]", "()", "{}", "unit", "none", "1e999", "i48", "bf16", "\0", "é"
    for _ in range(rounds):
        tokens = list(rng.choice(texts))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.choice((0, 1, 1, 5))] = rng.choice(([], [rng.choice(tokens)], [rng.choice(odd)]))
        try:
            parse_module("".join(tokens))
        except BadInput as error:
            refused += bool(re.match(r"line \d+, column \d+: ", error.reason))
    assert refused > rounds / 2
