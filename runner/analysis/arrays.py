"""Arrays from .npy, .npz and safetensors files, and where two sets of them differ. Nothing is unpickled."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.errors import InputError
from runner.files import MIB
from runner.model import Compare

Array = NDArray[Any]
Arrays = Mapping[str, tuple[str, Array]]  # by name: the type as saved, and the values

_LARGEST = 256 * MIB  # unpacked
_SHOWN = 6
_SAFETENSORS = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4", "U64": "<u8",
    "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8",
}  # fmt: skip


def load(data: bytes) -> Arrays:
    try:
        if data.startswith(b"\x93NUMPY"):
            return {"": _from_npy(data)}
        return _from_npz(data) if data.startswith((b"PK\x03\x04", b"PK\x05\x06")) else _from_safetensors(data)
    except InputError:
        raise
    except Exception as error:  # these readers raise a dozen kinds of error on a damaged file
        if "allow_pickle" in str(error):
            raise InputError(
                "holds pickled objects, which are never loaded; save arrays of numbers"
            ) from None
        raise InputError("is damaged or incomplete") from None


def _from_npy(data: bytes) -> tuple[str, Array]:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    return array.dtype.name, array


def _from_npz(data: bytes) -> Arrays:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError("is an archive, but no .npz; torch.save writes a pickle, so use numpy.savez")
        if sum(member.file_size for member in archive.infolist()) > _LARGEST:
            raise InputError(f"unpacks to more than the limit of {_LARGEST // MIB} MiB")
        return {name.removesuffix(".npy"): _from_npy(archive.read(name)) for name in archive.namelist()}


def _from_safetensors(data: bytes) -> Arrays:
    start = 8 + int.from_bytes(data[:8], "little")
    header, arrays = json.loads(data[8:start]), {}
    header.pop("__metadata__", None)
    for name, entry in header.items():
        (begin, end), kind = entry["data_offsets"], entry["dtype"]
        raw = memoryview(data)[start + begin : start + end]
        if kind == "BF16":  # the upper half of a float32
            values: Array = (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32)
        else:  # numpy has no floats of 8 bits, so those must be equal
            values = np.frombuffer(raw, _SAFETENSORS.get(kind, "V1"))
        arrays[name] = kind, values.reshape(entry["shape"])
    return arrays


def canonical(arrays: Arrays) -> bytes:
    """Equal for equal values, whatever their order in the file and in memory, and whichever NaN or zero."""
    digest = hashlib.sha256()
    for name, (kind, values) in sorted(arrays.items()):
        if values.dtype.kind in "fc":
            exact = np.complex128 if values.dtype.kind == "c" else np.float64
            with np.errstate(all="ignore"):
                values = np.where(np.isnan(values), np.nan, values.astype(exact) + 0)
        digest.update(ascii((name, kind, values.shape)).encode())
        digest.update(values.astype(values.dtype.newbyteorder("<")).tobytes())
    return digest.digest()


def sample(arrays: Arrays) -> str:
    return "\n".join(
        f"{name} {_form(kind, values)}: {', '.join(map(str, values.flat[:_SHOWN]))}".strip()
        + ", …" * (values.size > _SHOWN)
        for name, (kind, values) in sorted(arrays.items())[:_SHOWN]
    )


def _form(kind: str, values: Array) -> str:
    return f"{kind}{_indexes(values.shape)}"


def _indexes(numbers: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def differences(first: Arrays, second: Arrays, compare: Compare) -> Iterator[tuple[str, str, str, str, bool]]:
    """For each array that differs, in the file's order, the fields of a `Mismatch`."""
    for name in {**first, **second}:
        forms = [_form(*side[name]) if name in side else "nothing" for side in (first, second)]
        if forms[0] != forms[1]:
            yield name or "the array", forms[0], forms[1], "", False
            continue
        old, new = first[name][1], second[name][1]
        differs, largest = _differing(old.ravel(), new.ravel(), compare)
        if differs.any():
            at = tuple(map(int, np.unravel_index(differs.argmax(), old.shape)))
            count = int(differs.sum())
            extent = f"{count:,} of {old.size:,} values {'differs' if count == 1 else 'differ'}"
            extent += f", by at most {largest:.2g}" if 0 < largest < np.inf else ""
            place = f"{name}{_indexes(at) if at else ''}" or "the value"
            yield place, str(old[at]), str(new[at]), extent, bool(0 < largest < np.inf)


def _differing(old: Array, new: Array, compare: Compare) -> tuple[NDArray[np.bool_], float]:
    """Which values differ, and the largest gap among them: NaN or infinite where no number tells it."""
    differs = (old != new) & ((old == old) | (new == new))  # NaN equals NaN here
    if old.dtype.kind not in "iufc":
        return differs, np.nan
    with np.errstate(all="ignore"):
        old, new = (values.astype(np.result_type(values, np.float64)) for values in (old, new))
        gaps = np.abs(old - new)
        if compare.rtol or compare.atol:
            allowed = compare.atol + compare.rtol * np.maximum(np.abs(old), np.abs(new))
            differs &= ~(np.isfinite(gaps) & (gaps <= allowed))
    return differs, float(gaps[differs].max(initial=0))
