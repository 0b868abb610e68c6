"""The library's version, stamped on results, exports and cached kernels."""

__version__ = "0.1.0"
