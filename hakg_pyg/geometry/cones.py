"""Entailment cones (Eq. 8 and 9), from the inner products of an apex x and a point y on a ball of curvature -c.

At ``c = 0`` they are Euclidean cones.
"""

from torch import Tensor

APERTURE = 0.1  # K in the paper
_EDGE = 1 - 1e-7  # acos and asin have infinite slopes at 1
_TINY = 1e-24  # keeps a zero vector, or two equal points, from dividing by zero, in the gradient too


def half_aperture(xx: Tensor, c: Tensor | float = 1.0) -> Tensor:
    """The cone's half angle at an apex with squared norm ``xx``."""
    return (APERTURE * (1 - c * xx) * xx.clamp_min(_TINY).rsqrt()).clamp(max=_EDGE).asin()


def cone_angle(xx: Tensor, yy: Tensor, xy: Tensor, c: Tensor | float = 1.0) -> Tensor:
    """Eq. 8: the angle at x between the ray from the origin and the geodesic to y."""
    gap = (xx + yy - 2 * xy).clamp_min(0)
    square = xx * gap * (c * gap + (1 - c * xx) * (1 - c * yy))
    cosine = (xy * (1 + c * xx) - xx * (1 + c * yy)) * square.clamp_min(_TINY).rsqrt() * (square > _TINY)
    return cosine.clamp(-_EDGE, _EDGE).acos()


def cone_violation(xx: Tensor, yy: Tensor, xy: Tensor, c: Tensor | float = 1.0) -> Tensor:
    """Eq. 9: the angle by which y lies outside the cone at x."""
    return (cone_angle(xx, yy, xy, c) - half_aperture(xx, c)).relu()
