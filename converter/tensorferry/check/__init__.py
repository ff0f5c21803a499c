"""Running a model and its conversion on the same inputs, and finding the op at which they part."""

from tensorferry.check.options import CheckOptions
from tensorferry.check.result import CheckResult
from tensorferry.check.verdict import check_conversion, warm_up

__all__ = ["CheckOptions", "CheckResult", "check_conversion", "warm_up"]
