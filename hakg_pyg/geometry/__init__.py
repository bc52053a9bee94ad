"""The Poincaré ball, its cones and the Gram-matrix form of the relation message."""

from hakg_pyg.geometry.ball import Ball
from hakg_pyg.geometry.cones import cone_angle, cone_violation, half_aperture

__all__ = ["Ball", "cone_angle", "cone_violation", "half_aperture"]
