"""Pixel values of any type as 8 bits. Which value is white shows only in a whole set, so it is checked there."""

from collections import defaultdict

import numpy as np

from bench.system.errors import InputError

DARK = 16  # of 255: masks of 0 and 1, and scikit-learn's digits, go no higher
SET_IT = "give the value of white with data.white_level or --white-level"


class Depth:
    """Converts the pictures of one set, from any thread, and keeps their ranges for `check`."""

    def __init__(self, white: float | None = None) -> None:
        self.white = white
        self.ranges: dict[tuple[np.dtype, int], list[tuple[float, float]]] = defaultdict(list)

    def level_for(self, dtype: np.dtype) -> float | None:
        """The given level, if this type can reach it: 4095 says nothing about the 8-bit files beside 12-bit ones."""
        if self.white is None:
            return None
        reach = np.inf if dtype.kind == "f" else 1 if dtype.kind == "b" else np.iinfo(dtype).max
        return self.white if self.white <= reach else None

    def saw(self, dtype: np.dtype, top: int, low: float, high: float) -> None:
        self.ranges[dtype.newbyteorder("="), top].append((low, high))

    def to_8_bits(self, values: np.ndarray, alpha: bool, bits: int | None = None) -> np.ndarray:
        """(H, W, C), whose last band may be `alpha`. `bits` is a depth that the file declares."""
        dtype, colours = values.dtype, values[..., : values.shape[2] - alpha]
        top = 1 if dtype.kind in "bf" else 2**bits - 1 if bits else 65535 if dtype.char == "H" else 255
        self.saw(dtype, top, float(colours.min()), float(colours.max()))
        white = self.level_for(dtype) or top
        if not alpha:
            return _scaled(values, white)
        opacity = values[..., -1:]
        return np.dstack([_scaled(colours, white), _scaled(opacity, top if opacity.max() > white else white)])

    def check(self, where: str) -> None:
        for (dtype, top), ranges in self.ranges.items():
            lows, peaks = np.array(ranges).T
            if not np.isfinite(ranges).all():
                raise InputError(f"{where} contains NaN or infinity")
            its_range = f"{where} ranges from {lows.min():g} to {peaks.max():g} as {dtype}"
            midpoint = (lows.min() + peaks.max()) / 2
            if dtype.kind == "f" and midpoint < 1 and (lows.min() < 0 or (peaks.max() > 1 and not self.white)):
                remedy = "[-1, 1], save (x.clip(-1, 1) + 1) / 2" if midpoint < 0.25 else "[0, 1], save x.clip(0, 1)"
                raise InputError(
                    f"{its_range}, but black must be 0 and white 1; if its nominal range is {remedy}; "
                    "otherwise rescale it to [0, 1]"
                )
            if lows.min() < 0:
                raise InputError(f"{its_range}, but black must be 0; shift it, or save x.clip(0) if it overshoots")
            if not peaks.any():
                continue
            # A few files with a hot pixel, or of another kind, must not speak for the set.
            usual = np.quantile(peaks[peaks > 0], 0.9, method="higher")
            if white := self.level_for(dtype):
                if usual > 4 * white or (dtype.kind == "f" and peaks.max() <= 1 <= white / DARK):
                    raise InputError(
                        f"{its_range}, which a white level of {white:g} does not fit; "
                        "`bench score` takes --white-level twice if REAL and FAKE differ"
                    )
            elif peaks.max() > top:
                raise InputError(f"{its_range}, whose white is {top}; {SET_IT}")
            elif usual <= (top / 4 if top > 255 else top * DARK / 255):  # 14 of 16 bits is a quarter
                mostly = f" (mostly to {usual:g})" if usual < peaks.max() / 2 else ""
                guess = "" if dtype.kind == "f" else f"{2 ** int(usual).bit_length() - 1}, or "
                raise InputError(
                    f"{its_range}{mostly}, a small part of 0 to {top}, so its white level is ambiguous; "
                    f"{SET_IT}: {guess}{top} if the pictures are that dark"
                )


def _scaled(values: np.ndarray, white: float) -> np.ndarray:
    if values.dtype == np.uint8 and white == 255:
        return values
    if values.dtype.kind in "bf":
        scaled = np.rint(np.nan_to_num(values).clip(0, white) * np.float32(255 / white))
    else:  # for 8, 12 or 16 bits this keeps the highest eight, as Pillow does
        scaled = values * 256.0 / white
    return scaled.clip(0, 255).astype(np.uint8)
