"""matplotlib's `Axes`, for annotations. It is imported only if they are read, as that is slow."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:

    def __getattr__(name: str) -> type:
        if name != "Axes":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from matplotlib.axes import Axes

        return Axes
