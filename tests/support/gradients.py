"""Numerical differentiation."""

import numpy as np


def estimate_gradient(function, point, step=1e-6):
    """Return the central differences of the scalar `function` in each element of `point`."""
    gradient = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        offset = np.zeros(point.shape)
        offset[index] = step
        gradient[index] = (function(point + offset) - function(point - offset)) / (2 * step)
    return gradient
