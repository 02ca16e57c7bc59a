"""Readers for the binary formats: .npy, .npz and zip, IDX, and Hugging Face parquet."""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files.images import MAX_BYTES, check_size
from digitkit.files.picture_files import read_grey
from digitkit.files.unpacking import unpacked, zip_members

NPY_MAGIC = b"\x93NUMPY"
IDX_MAGIC = b"\0\0\x08"
PARQUET_MAGIC = b"PAR1"


def read_npy(file: IO[bytes], name: object) -> np.ndarray:
    with reading(name):
        if file.read(6) != NPY_MAGIC:
            raise UserError(f"{name}: not a NumPy array file")
        file.seek(0)
        version = np.lib.format.read_magic(file)
        if version == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        check_size(name, size=math.prod(shape) * dtype.itemsize)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def open_zip(path: Path) -> zipfile.ZipFile:
    """A zip that is within the size limit."""
    with reading(path):
        archive = zipfile.ZipFile(path)
    zip_members(archive)
    return archive


def zipped_arrays(archive: zipfile.ZipFile, path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file or a zip, by their names without .npy."""
    return {
        name.removesuffix(".npy"): read_npy(archive.open(name), f"{path}: {name}")
        for name in zip_members(archive)
        if name.endswith(".npy")
    }


def read_idx(path: Path) -> np.ndarray:
    """MNIST's own format, gzipped or not."""
    with unpacked(path) as file:
        magic = file.read(4)
        if magic[:3] != IDX_MAGIC or magic[3:] not in (b"\1", b"\2", b"\3"):
            raise UserError(f"{path}: not an IDX file of bytes")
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


def parquet_pictures(file: IO[bytes], name: object) -> tuple[list[bytes], np.ndarray | None]:
    """The picture files in a table's column `image`, and its column `label` if it has one."""
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file)
    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    stored = sum(group.total_byte_size for group in groups)
    check_size(name, size=stored, images=table.metadata.num_rows)
    if "image" not in table.schema_arrow.names:
        raise UserError(f"{name}: has no column named 'image'")
    columns = [column for column in ("image", "label") if column in table.schema_arrow.names]

    def batches() -> Iterator[pyarrow.RecordBatch]:
        # No cell is larger than all that is stored, so such a batch stays far within the limit.
        rows = max(1, MAX_BYTES // 8 // max(stored, 1))
        return table.iter_batches(min(rows, 1000), columns=columns, use_threads=False)

    size = 0  # parquet stores a repeated cell once, so only unpacking tells the true size
    for batch in batches():
        size += batch.nbytes
        check_size(name, size=size)
    cells, labels = [], []
    for batch in batches():
        cells += batch["image"].to_pylist()
        if "label" in columns:
            labels += batch["label"].to_pylist()
    pictures = [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]
    if not all(isinstance(picture, bytes | None) for picture in pictures):
        raise UserError(f"{name}: its column 'image' holds no picture files")
    digits = np.array([-1 if label is None else label for label in labels])
    withheld = all(label in (None, -1) for label in labels)  # -1 is Hugging Face's "withheld"
    return [picture or b"" for picture in pictures], None if withheld else digits


def read_parquet(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A table of pictures that all measure 28 x 28, and its labels if it has any."""
    with unpacked(path) as file:
        pictures, labels = parquet_pictures(file, path)
    images = np.empty((len(pictures), 28, 28), np.uint8)
    for row, picture in enumerate(pictures):
        with reading(f"{path}: row {row + 1}"):
            grey = read_grey(io.BytesIO(picture))
            if grey.shape != (28, 28):
                raise ValueError(f"the picture measures {grey.shape[::-1]}, not 28 x 28")
        images[row] = grey
    return images, labels
