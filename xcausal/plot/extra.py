"""Plotting libraries load only when a figure is drawn."""

from importlib import import_module


def require(*libraries: str) -> None:
    for library in libraries:
        try:
            import_module(library)
        except ImportError as error:
            raise ImportError(
                f"This plot needs {library}, which comes with the 'plot' extra. xarray-causal is "
                'not on PyPI, so name its folder or repository: pip install "PATH[plot]", or '
                'pip install "xarray-causal[plot] @ git+URL".'
            ) from error
