"""The Poincaré disk, with the largest families of a hierarchy and their cones."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from hakg_pyg.geometry import Ball, half_aperture
from hakg_pyg.text import printable
from hakg_pyg.train import TrainedModel

_FAMILIES, _MEMBERS = 8, 150


def draw_disk(figure: Figure, model: TrainedModel) -> None:
    """Each family is turned to a direction of its own. A member keeps its distance from the origin and its angle to its
    apex, so it is drawn inside the cone exactly when it is inside in all dimensions."""
    axes, (members, apexes) = figure.subplots(), model.net.structure.hierarchy
    axes.add_patch(Circle((0, 0), 1, fill=False, color="grey"))
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.15), aspect="equal")
    axes.axis("off")
    c = model.net.relation_conv.ball.c.item()
    if len(apexes) == 0 or c == 0:
        axes.set_title("This model has no hierarchy" if c else "This model is Euclidean")
        return
    points, sizes = Ball().expmap0(model.cone_entities().double() * c**0.5), apexes.bincount()
    largest = sizes.argsort(descending=True, stable=True)[: min(_FAMILIES, int((sizes > 0).sum()))].tolist()
    for place, apex in enumerate(largest):
        family, radius = points[members[apexes == apex].unique()[:_MEMBERS]], float(points[apex].norm())
        direction, colour = points[apex] / max(radius, 1e-12), f"C{place}"
        along, turn = family @ direction, np.exp(2j * np.pi * place / len(largest))
        across = family - along[:, None] * direction
        side = torch.where(across @ torch.linalg.svd(across, full_matrices=False).Vh[0] < 0, -1, 1)
        flat = turn * torch.complex(along, side * across.norm(dim=1)).numpy()
        cone = turn * _cone(radius, float(half_aperture(torch.tensor(radius**2 / c), c)))
        axes.fill(cone.real, cone.imag, color=colour, alpha=0.18, linewidth=0)
        axes.scatter(flat.real, flat.imag, s=9, color=colour, alpha=0.7, linewidths=0)
        axes.scatter([radius * turn.real], [radius * turn.imag], marker="*", s=170, color=colour, edgecolors="black")
        label, align = printable(model.data.entity_names[apex])[:24], ("right", "center", "left")[round(turn.real) + 1]
        axes.text(1.05 * turn.real, 1.06 * turn.imag, label, color=colour, ha=align, va="center", parse_math=False)
    axes.set_title("The largest families: apexes (★), their cones and their members")


def _cone(radius: float, angle: float) -> np.ndarray:
    """The outline of the cone at ``radius`` on the real axis: a sector at the origin, moved there by a Möbius map."""
    ray, arc = np.linspace(0, 1, 50), np.exp(1j * np.linspace(-angle, angle, 50))
    sector = np.concatenate([ray * arc[0], arc, ray[::-1] * arc[-1]])
    return (sector + radius) / (1 + radius * sector)
