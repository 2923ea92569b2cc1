"""How each LED's spherical wave arrives at points of the slide."""

import numpy as np
from scipy.special import fresnel

from scope_daemon.arrays import Complexes, Floats
from scope_daemon.rig import Optics, Rig


def directions_from(
    leds_mm: Floats, distance_mm: Floats | float, points_um: Floats
) -> tuple[Floats, Floats]:
    across = points_um[..., None, :] - 1000 * leds_mm
    distance = np.sqrt(across[..., 0] ** 2 + across[..., 1] ** 2 + (1000 * distance_mm) ** 2)
    return across / distance[..., None], distance


def rays(rig: Rig, points_um: Floats) -> tuple[Floats, Floats]:
    """Direction cosines (..., L, 2) and distances in um (..., L) from each LED to (..., 2)."""
    return directions_from(rig.leds.xy_mm, rig.leds.distance_mm, points_um)


def central_directions(rig: Rig) -> Floats:
    """(L, 2): the direction cosines at the field's centre."""
    return rays(rig, np.zeros(2))[0]


def central_sines(rig: Rig) -> Floats:
    """(L,): of each LED's angle to the axis."""
    return np.asarray(np.linalg.norm(central_directions(rig), axis=1))


def parallax_px(rig: Rig) -> Floats:
    """(L, 2): how far 1 um of defocus moves each frame down and across."""
    return central_directions(rig)[:, ::-1] / rig.pixel_um


def irradiance(rig: Rig, points_um: Floats) -> Floats:
    """(..., L): cos^4 falloff times each LED's brightness."""
    falloff = (1000 * rig.leds.distance_mm / rays(rig, points_um)[1]) ** 4
    return falloff * np.array(rig.leds.brightness or 1.0)


def edge_distance(rig: Rig, points_um: Floats) -> Floats:
    """(..., L): how far inside the pupil the unscattered light falls, as Fresnel's variable.

    Above about 2 a frame is bright-field, and below -2 it is dark-field.
    """
    return fresnel_distance(rig.optics, *rays(rig, points_um))


def fresnel_distance(optics: Optics, directions: Floats, distance_um: Floats) -> Floats:
    sine = np.hypot(directions[..., 0], directions[..., 1])
    curvature_um = distance_um / (1 - sine**2)
    return np.asarray((optics.na - sine) * np.sqrt(2 * curvature_um / optics.wavelength_um))


def past_edge(distance: Floats) -> Complexes:
    """The share of a spherical wave that passes the pupil's edge, fringes included."""
    sine, cosine = fresnel(distance)
    return np.asarray((cosine + 0.5 - 1j * (sine + 0.5)) / (1 - 1j))


def upsampling(rig: Rig) -> int:
    """The smallest whole factor from 2 up whose pixels hold the synthetic aperture."""
    aperture = rig.optics.na + central_sines(rig).max()
    return max(2, int(np.ceil(2 * aperture * rig.pixel_um / rig.optics.wavelength_um)))
