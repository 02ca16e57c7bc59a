"""Open a picture of any format and mode as grey bytes."""

import functools
import warnings
from pathlib import PurePath
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from digitkit.files.images import stretch_to_bytes
from digitkit.files.unpacking import kind_of

MAX_PIXELS = 64_000_000
ENOUGH = 1600  # pixels a side: a larger JPEG may be decoded at a fraction of its size
ONLY_RECOGNISED = {"BUFR", "GRIB", "HDF5", "MPEG"}  # Pillow knows these, but cannot read them


def is_picture_name(name: str) -> bool:
    """Whether the suffix is that of a picture format."""
    suffix = PurePath(name).suffix.lower()
    form = Image.registered_extensions().get(suffix, "")
    return suffix in (".heic", ".heif") or (form in Image.OPEN and form not in ONLY_RECOGNISED)


@functools.cache
def teach_pillow_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def read_grey(file: IO[bytes]) -> np.ndarray:
    """The picture as uint8 (H, W), turned as its EXIF data says. Call it within `reading`."""
    if kind_of(file) == "heif":  # only then, since Colab and Kaggle lack pillow-heif
        teach_pillow_heic()
    too_large = ValueError("too large: over the limit of 64 megapixels")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            # In other formats, further frames are previews or depth maps.
            if picture.format in ("TIFF", "GIF") and getattr(picture, "is_animated", False):
                raise ValueError("holds several pages or frames; save each as a picture")
            picture.draft("L", (ENOUGH, ENOUGH))
            ImageOps.exif_transpose(picture, in_place=True)
            return to_grey(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ValueError("not a picture, or a broken one") from None
    except OSError as error:
        raise ValueError(f"a broken picture ({error})") from error


def to_grey(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith(("I", "F")):  # 16 or 32 bits, which Pillow would clip at 255
        values = np.asarray(picture)
        if not np.isfinite(values).all():
            raise ValueError("a broken picture (some pixels are not numbers)")
        return stretch_to_bytes(values)
    if not picture.has_transparency_data:
        return np.asarray(picture.convert("L"))
    grey, alpha = np.moveaxis(np.asarray(picture.convert("RGBA").convert("LA")), 2, 0)
    if alpha.min() == alpha.max():
        return grey if alpha.max() else alpha
    seen = grey[alpha > alpha.max() / 2]
    is_one_colour = np.ptp(seen) < 16 and alpha.min() < alpha.max() / 2
    if len(seen) < grey.size / 3 or is_one_colour:
        return alpha  # the stroke is all that is opaque, or all that is not
    paper = np.median(seen)
    return np.rint(paper + (grey - paper) * (alpha / 255)).astype(np.uint8)
