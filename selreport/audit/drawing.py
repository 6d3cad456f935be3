"""A figure, in a form that can be compared despite rounding and compression."""

import io
from dataclasses import dataclass

import numpy as np

POINTS = 0.05  # how far a mark may lie from its place
SHADES = 32  # of 255: how far a pixel at the edge of a dot may be from its colour


@dataclass(frozen=True)
class Drawing:
    """A figure: all that must be equal, its coordinates, and its bitmaps."""

    outline: list[str]
    numbers: list[float]
    bitmaps: list[np.ndarray]

    def matches(self, other: "Drawing") -> bool:
        return (
            self.outline == other.outline
            and len(self.numbers) == len(other.numbers)
            and np.allclose(self.numbers, other.numbers, rtol=0, atol=POINTS)
            and [one.shape for one in self.bitmaps] == [one.shape for one in other.bitmaps]
            and all(
                np.allclose(*two, rtol=0, atol=SHADES)
                for two in zip(self.bitmaps, other.bitmaps, strict=True)
            )
        )


def pixels(picture: bytes) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGBA"), dtype=np.float32)
