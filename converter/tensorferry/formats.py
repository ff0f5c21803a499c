"""What is known of each file format, as one record, and the table that finds those records.

A format is one folder and one line in `_TABLE`. Its record is in the `format.py` of that folder. Every command loads
all records, so each of them imports its reader, its rules or its writer only when it is called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from tensorferry.errors import BadInput, no_such
from tensorferry.flags import listed
from tensorferry.npus import NPUS

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module, Op, TensorType
    from tensorferry.lowering.walk import Lowering
    from tensorferry.runtimes.program import Cut, Opening

_TABLE = (
    "tensorferry_importers.tflite.format",
    "tensorferry_importers.tensorflow.format",
    "tensorferry_importers.keras.format",
    "tensorferry_importers.stablehlo.format",
    "tensorferry_importers.ir_text.format",
    "tensorferry_exporters.tosa.format",
    "tensorferry_exporters.onnx.format",
    "tensorferry_exporters.tensorflow.format",
    "tensorferry_exporters.tflite.format",
)
_RUNTIMES = "tensorferry.runtimes.format"
PACKAGES = tuple(dict.fromkeys(name.partition(".")[0] for name in _TABLE))  # that hold the formats' rules and passes


class Opened(NamedTuple):
    """A model's bytes, as its reader takes them. `path` is None for a model that was given in memory."""

    source: Source
    data: memoryview
    path: str | None
    plugins: tuple[str, ...] = ()  # for a reader that has another process load the file: what --plugin names
    trust: bool = False


class Offered(NamedTuple):
    """A signature that a file offers."""

    name: str
    tags: tuple[str, ...]
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]


class Dialect(NamedTuple):
    """A family of source ops, whose names all start with `prefix` and a dot."""

    prefix: str
    load: Callable[[], object]  # imports its lowerings
    defaults: Callable[[str], Mapping[str, object]] = lambda kind: {}  # of the attributes of each kind of op
    # How an op with operands of these types departs from its definition. It is asked only once a rule has failed.
    flaw: Callable[[Op, Sequence[TensorType]], str | None] = lambda op, operands: None
    quantized_walk: Callable[[Module, str], Lowering] | None = None  # given "exact" or "simulated"
    also_lowers: tuple[str, ...] = ()  # name prefixes of other dialects' ops that it lowers as its own
    idioms: str | None = None  # a module of patterns that tidy up the core ops that it is lowered to


class Source(NamedTuple):
    """A format that can be read. A file's content decides which it is, never its name."""

    name: str  # as summaries show it
    title: str  # as messages do: "a SavedModel"
    recognises: Callable[[memoryview, str | None], bool]  # from the bytes, which may be cut short, and the path
    read: Callable[[Opened, str | None, Sequence[str]], Module]  # given the signature and the tags that the user chose
    dialect: str | None = None  # the prefix of its ops, unless the file has to tell
    runtime: str | None = None  # what the check runs it on
    decode: Callable[[memoryview], memoryview] | None = None  # for a format that has a text form too
    signatures: Callable[[Opened], list[Offered]] | None = None
    has_tags: bool = False
    locate: Callable[[str], str | None] | None = None  # the file that is meant by a folder or by another of its files
    # For `batch`: the files that make up the model at this path, or None if there is no such model.
    files: Callable[[Path], list[Path] | None] | None = None


class Option(NamedTuple):
    """A setting of a target. It is a keyword of `convert`, a flag with dashes, and a key of a zoo's settings.

    The type of `default` is the option's. With None it takes text, and with () it takes several names.
    """

    name: str
    default: bool | int | str | tuple[()] | None
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    spelled: str = ""  # the flag, if that is not the name

    @property
    def flag(self) -> str:
        return "--" + (self.spelled or self.name.replace("_", "-"))

    def checked(self, value: object) -> object:
        if self.default == ():
            return tuple(listed(value))
        if self.choices and value not in self.choices:
            raise no_such(f"value of {self.flag}", str(value), self.choices)
        if not (hasattr(value, "__index__") if isinstance(self.default, int) else isinstance(value, str)):
            raise BadInput(f"{self.flag} takes a value like {self.metavar or self.default}, not {value!r}")
        return value


class Needs(Protocol):
    """What a device must offer to run a converted model. It is a named tuple, which prints as part of a sentence."""

    def _asdict(self) -> dict[str, object]: ...


class Target(NamedTuple):
    """A format that can be written. Targets that differ only in the form of their file have the same `dialect`."""

    name: str  # for --to
    title: str  # as messages show it: "a GraphDef"
    dialect: str
    suffixes: tuple[str, ...]  # of an output's name; `batch` uses the first
    legalize: Callable[..., None]  # rewrites a module of source ops in this dialect, with `options` as keywords
    write: Callable[[Module, Path], None]
    options: tuple[Option, ...] = ()
    runtime: str | None = None  # what the check runs it on
    is_folder: bool = False
    recognises: Callable[[memoryview], bool] | None = None  # for a format that can be run, but is no source
    write_as_it_is: Callable[[Module, Path], None] | None = None  # for `opt`: a module that was not legalized
    needs: Callable[[Module], Needs] | None = None
    # Sets a module's interface to that of all its signatures together. It returns False if it cannot.
    keep_signatures: Callable[[Module], bool] | None = None

    def takes(self, name: str, value: object) -> bool:
        return any(each.name == name and (not each.choices or value in each.choices) for each in self.options)


class Runtime(NamedTuple):
    """What runs the files of the formats that name it. It lives in a child process.

    `adapter` is "MODULE:NAME" or "FILE.py:NAME". The child calls that with an `Opening`, and gets a `Program`.
    """

    name: str
    title: str  # as messages show it
    adapter: str
    requirement: str = ""  # what pip installs it by
    dialect: str | None = None  # of the only ops that it runs, if its formats can hold others too
    replaces: str | None = None  # the runtime in whose place --runtime can put it
    # The environment variables for its plain (reference) kernels, or None if it has only one set of kernels.
    plain: Mapping[str, str] | None = None
    plain_is_slow: bool = False
    # Adds what the adapter cannot find out without the module that was read from the file.
    prepared: Callable[[Opening, Module], Opening] | None = None
    # A copy of a source with its calls inlined, if the tensors inside a function cannot be watched.
    flattened: Callable[[Opening, Module], tuple[Opening, Module]] | None = None
    # A part of a source as a model of its own: the file's suffix, its bytes, and what its inputs are called.
    cut: Callable[[Opening, Module, Cut], tuple[str, bytes, list[str]]] | None = None


Format: TypeAlias = Source | Target | Dialect | Runtime

QUANTIZED = Option(
    "quantized",
    "simulated",
    "Write quantized ops as floats between quantize and dequantize pairs, or in LiteRT's own integer arithmetic.",
    choices=("simulated", "exact"),
)
FOR_NPU = Option(
    "npu",
    None,
    "Write what this NPU's compiler takes, or list all that it does not.",
    choices=tuple(NPUS),
    spelled="for",
)
INTEGER_IO = Option("integer_io", False, "Drop the quantize and dequantize ops at the model's ends.")


class Formats:
    """The formats that one conversion knows: those of its plugins, and then our own."""

    __slots__ = ("sources", "targets", "dialects", "runtimes")

    def __init__(self, added: Sequence[Format] = ()) -> None:
        records = [*added, *_built_in()]
        self.sources = [each for each in records if isinstance(each, Source)]
        self.targets = [each for each in records if isinstance(each, Target)]
        self.dialects = {each.prefix: each for each in records if isinstance(each, Dialect)}
        self.runtimes = {each.name: each for each in reversed(records) if isinstance(each, Runtime)}

    @property
    def source_titles(self) -> str:
        *others, last = (each.title for each in self.sources)
        return f"{', '.join(others)} or {last}"

    def files_of(self, path: Path) -> list[Path] | None:
        """The files that make up the model at this path, or None if no source takes it for one."""
        return next((found for each in self.sources if each.files and (found := each.files(path))), None)

    def runtime_of(self, name: str, chosen: str | None = None) -> Runtime | None:
        """What runs the source or the target of this name. `chosen` is the value of --runtime."""
        if chosen is not None and chosen not in self.runtimes:
            raise no_such("runtime", chosen, self.runtimes)
        records: list[Source | Target] = [*self.sources, *self.targets]
        own = next(each.runtime for each in records if each.name == name)
        return self.runtimes[chosen if chosen and self.runtimes[chosen].replaces == own else own] if own else None

    def target(self, name: str) -> Target:
        found = next((each for each in self.targets if each.name == name), None)
        if found is None:
            raise no_such("target", name, [each.name for each in self.targets])
        return found

    def target_for(self, output: Path | None, name: str | None = None) -> Target:
        """The one that is named, or else the one that the output's suffix tells.

        The name of a dialect stands for all forms of its files, and the suffix chooses among those.
        """
        by_suffix = {suffix: each for each in self.targets if not each.is_folder for suffix in each.suffixes}
        if name is not None:
            told = by_suffix.get(output.suffix.lower()) if output else None
            return told if told and told.dialect == name else self.target(name)
        if output is None or output.suffix.lower() not in by_suffix:
            hint = f"end it in {', '.join(by_suffix)}, or add --to"
            raise BadInput("the output's name does not tell the target", hint)
        return by_suffix[output.suffix.lower()]

    def one_of_each_dialect(self) -> list[Target]:
        """Targets that differ only in the form of their file have the same blockers, so the first stands for all."""
        dialects = [each.dialect for each in self.targets]
        return [self.targets[dialects.index(dialect)] for dialect in dict.fromkeys(dialects)]

    @property
    def options(self) -> dict[str, Option]:
        """The options of all targets. If targets allow different values for one, the longest list is used."""
        declared = [option for target in self.targets for option in target.options]
        return {
            option.name: max(
                (each for each in declared if each.name == option.name), key=lambda each: len(each.choices)
            )
            for option in declared
        }

    def checked(self, targets: Sequence[Target], given: Mapping[str, object]) -> dict[str, object]:
        """Validate the options that are set. One that none of these targets takes is refused, not ignored."""
        options, values = self.options, {}
        for name, value in given.items():
            if name not in options:
                raise no_such("option", name, options)
            if value is None or value is False or (value := options[name].checked(value)) == ():
                continue
            if not any(target.takes(name, value) for target in targets):
                flag = f"{options[name].flag} {value}" if options[name].choices else options[name].flag
                owners = " or ".join(dict.fromkeys(each.title for each in self.targets if each.takes(name, value)))
                raise BadInput(f"{flag} is only for {owners}", f"leave it out for {targets[0].title}")
            values[name] = value
        return values

    def settings(self, target: Target, given: Mapping[str, object]) -> dict[str, object]:
        """The value of each of the target's options."""
        return {each.name: each.default for each in target.options} | self.checked([target], given)


@cache
def _built_in() -> list[Format]:
    return [record for name in (*_TABLE, _RUNTIMES) for record in import_module(name).FORMATS]
