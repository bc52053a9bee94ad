"""The Poincaré ball, its cones and the Gram-matrix form of the relation message."""

from typing import TYPE_CHECKING

from hakg_pyg.geometry.cones import cone_angle, cone_violation, half_aperture
from hakg_pyg.lazy import on_first_use

if TYPE_CHECKING:
    from hakg_pyg.geometry.ball import Ball

__all__ = ["Ball", "cone_angle", "cone_violation", "half_aperture"]

__getattr__ = on_first_use(__name__, Ball="ball")  # only it needs geoopt
