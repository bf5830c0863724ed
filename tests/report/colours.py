"""How far apart colours look, with and without colour blindness."""

import math
import re

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "typical": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}
TO_XYZ = (  # white is 1
    (0.4339, 0.3762, 0.1899),
    (0.2126, 0.7152, 0.0722),
    (0.0177, 0.1095, 0.8728),
)


def transform(matrix, vector):
    return [min(max(sum(m * v for m, v in zip(row, vector)), 0), 1) for row in matrix]


def xyz(colour, vision="typical"):
    channels = [int(number) / 255 for number in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return transform(TO_XYZ, transform(VISIONS[vision], linear))


def lab(colour, vision):
    x, y, z = (c ** (1 / 3) if c > 0.008856 else 7.787 * c + 16 / 116 for c in xyz(colour, vision))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def difference(one, other):
    """The least CIE76 difference under any vision. About 2 can just be seen."""
    return min(math.dist(lab(one, vision), lab(other, vision)) for vision in VISIONS)


def contrast(one, other):
    darker, lighter = sorted(xyz(colour)[1] + 0.05 for colour in (one, other))
    return lighter / darker
