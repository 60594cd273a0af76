"""One scoring engine, hosted in process or by Triton.

Triton's environment imports this package with only NumPy, ONNX Runtime, tokenizers and msgspec.
"""
