"""Triton loads the class of this name."""

from mimawari.scoring.triton_host import Moderate as TritonPythonModel

__all__ = ["TritonPythonModel"]
