"""Readers for the binary formats: .npy, .npz and zip, IDX, and Hugging Face parquet."""

import gzip
import io
import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from digitkit.errors import UserError, reading
from digitkit.files.images import check_size


def read_npy(file: IO[bytes], name: object) -> np.ndarray:
    with reading(name):
        if file.read(6) != b"\x93NUMPY":
            raise UserError(f"{name}: not a NumPy array file")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def open_zip(path: Path) -> zipfile.ZipFile:
    """Python never unpacks more than a zip declares, so checking that is enough."""
    with reading(path):
        archive = zipfile.ZipFile(path)
    check_size(path, size=sum(member.file_size for member in archive.infolist()))
    return archive


def is_litter(path: str) -> bool:
    """What macOS and editors leave beside the real files."""
    return any(part == "__MACOSX" or part.startswith(".") for part in Path(path).parts)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file or a zip, by their names without .npy."""
    with reading(path), open_zip(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return {
            name.removesuffix(".npy"): read_npy(archive.open(name), f"{path}: {name}")
            for name in names
            if not is_litter(name.removeprefix("./"))
        }


def read_idx(path: Path) -> np.ndarray:
    """MNIST's own format, gzipped or not."""
    with reading(path), gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        magic = file.read(4)
        if magic[:3] != b"\0\0\x08" or magic[3:] not in (b"\1", b"\2", b"\3"):
            raise UserError(f"{path}: not an IDX file of bytes; if it is packed, unpack it first")
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
        size = math.prod(shape)
        check_size(path, size=size, images=shape[0])
        values = np.frombuffer(file.read(size + 1), np.uint8)
        if len(values) != size:
            raise UserError(f"{path}: its length does not match the shape {shape} in its header")
        return values.reshape(shape)


def idx_labels(images: Path) -> Path | None:
    """The label file beside an IDX image file, if there is one."""
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    return labels if labels != images and labels.exists() else None


def read_parquet(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A table with a picture in its column `image`, and perhaps a column `label`."""
    import pyarrow.parquet

    with reading(path):
        file = pyarrow.parquet.ParquetFile(path)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        check_size(path, size=size, images=file.metadata.num_rows)
        if "image" not in file.schema_arrow.names:
            raise UserError(f"{path}: has no column named 'image'")
        table = file.read()
        images = np.empty((len(table), 28, 28), np.uint8)
        for row, cell in enumerate(table["image"].to_pylist()):
            with reading(f"{path}: row {row + 1}"), Image.open(io.BytesIO(cell["bytes"])) as image:
                if image.size != (28, 28):
                    raise ValueError(f"the picture measures {image.size}, not 28 x 28")
                images[row] = np.asarray(image.convert("L"))
    if "label" not in table.column_names:
        return images, None
    labels = table["label"].to_numpy()
    return images, None if (labels == -1).all() else labels  # -1 is Hugging Face's "withheld"
