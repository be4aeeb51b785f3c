"""Feature engineering and selection for Polars."""

import importlib.util
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from polars_fe import dask as dask
    from polars_fe import limits as limits
    from polars_fe import plot as plot
    from polars_fe import sklearn as sklearn
    from polars_fe.api import *  # noqa: F403
else:
    # NumPy takes about as long to import as Polars, so the library loads at its first use.
    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            if importlib.util.find_spec(f"{__name__}.{name}"):
                return importlib.import_module(f"{__name__}.{name}")
            api = importlib.import_module(f"{__name__}.api")
            globals().update({key: getattr(api, key) for key in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "dask", "limits", "plot", "sklearn"]
