"""Limits that keep a hostile file from costing much. Each is far above what real models need."""

MAX_NESTING = 64  # of regions, calls and attributes
MAX_OPS = 2_000_000  # in one model, after calls are inlined
MAX_OPS_FOR_ONE = 200_000  # that one op may become
MAX_IMAGE_SIDE = 1 << 20  # of a resized image
MAX_RANK = 32
MAX_GROWN_BYTES = 16 << 20  # folding makes no constant that is both above this and larger than its operands
MAX_FOLDED_BYTES = 256 << 20  # of all that folding makes, beside what is in proportion to the weights
MAX_TENSOR_BYTES = 8 << 30  # of one tensor in the built-in TOSA runtime
MAX_RUN_BYTES = 2 << 30  # of the inputs that the check makes up, and of the results that it asks a runtime for
MAX_RUN_SECONDS = 600  # for a runtime to load a model, or to run it
MADE_UP_SECONDS = 10  # for a run on made-up inputs, if the model has a loop or an open size; grows with its size
MADE_UP_BYTES = 700 << 20  # for a run with guessed sizes, on top of eight times the model's size
MAX_ARCHIVE_FILES = 100_000
MAX_ARCHIVE_GROWTH = 20  # an archive may unpack to this many times its size,
MAX_UNPACKED_SLACK = 1 << 30  # and to this many bytes more
