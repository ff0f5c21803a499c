"""The decorator with which a plugin declares a quantized kernel. `tensorferry.plugin` offers it too."""

from tensorferry.lowering import table

kernels = table.kernels.for_plugins()
