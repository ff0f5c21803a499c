"""The decorator with which a plugin declares a quantized kernel. It is also in `tensorferry.plugin`."""

from tensorferry.lowering import table

kernels = table.kernels.for_plugins()
