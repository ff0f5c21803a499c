"""The toolkit that one call works with."""

from __future__ import annotations

from collections.abc import Iterable

from tensorferry.flags import PathLike
from tensorferry.loading import load_toolkit
from tensorferry.toolkit import Toolkit


def checked_toolkit(
    plugins: Iterable[PathLike], disable: Iterable[str] = (), enable: Iterable[str] = (), *, trust: bool = False
) -> Toolkit:
    """Load the toolkit of one call, and refuse any name in --disable or --enable that would have no effect."""
    toolkit = load_toolkit(plugins, disable or (), enable or (), trust=trust)
    if toolkit.disabled or toolkit.enabled:
        from tensorferry.api.catalog import check_names  # it loads NumPy, which the parent of a zoo does not need

        check_names(toolkit)
    return toolkit
