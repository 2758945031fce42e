"""Quantization: from descriptors to signatures, vectors and visual words."""
