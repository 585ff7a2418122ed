"""The container of every stored model and checkpoint: safetensors, with a description. No pickle is ever loaded."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from shamisa.errors import ShamisaError
from shamisa.runtime.atomic import atomic_write

FORMAT_VERSION = 3
# The name, among the built-in weights, of the encoder that `default` had in format 2.
FORMAT_2_ENCODER = "format-2-encoder"

# A safetensors file starts with its header's length, in this many bytes.
_LENGTH_BYTES = 8


class Stored(NamedTuple):
    """A file's content. ``description`` says how to rebuild the module, and ``provenance`` where it came from."""

    kind: str
    description: dict[str, Any]
    provenance: dict[str, Any]
    tensors: Mapping[str, Tensor]

    def section(self, prefix: str) -> dict[str, Tensor]:
        """Return the tensors whose names start with a prefix, without it."""
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}


def write_file(path: str | os.PathLike[str], stored: Stored) -> None:
    """Write a file whole or not at all. Equal content gives equal bytes."""
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in stored.tensors.items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "kind": stored.kind,
        "description": json.dumps(stored.description),
        "provenance": json.dumps(stored.provenance),
    }
    metadata["checksum"] = _checksum(tensors, metadata)
    content = safetensors.torch.save(tensors, metadata)

    # safetensors writes the metadata in random order, so its header is sorted.
    header_length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    header_end = _LENGTH_BYTES + header_length
    header = json.loads(content[_LENGTH_BYTES:header_end])
    sorted_header = json.dumps(header, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    with atomic_write(path) as stream:
        stream.write(content[:_LENGTH_BYTES])
        stream.write(sorted_header.ljust(header_length))
        stream.write(memoryview(content)[header_end:])


def read_file(path: str | os.PathLike[str]) -> Stored:
    """Read a file of any released format, as the present one. A missing, damaged or newer file is refused."""
    if not Path(path).is_file():
        raise ShamisaError(f"{path}: no such model file")
    damaged = ShamisaError(f"{path} is damaged or is not a shamisa file; copy it again, or make it again")
    try:
        metadata, tensors = _read_safetensors(path)
        version = int(metadata["format_version"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise ShamisaError(
            f"{path} has the newer format {version} (this release reads {FORMAT_VERSION}); upgrade shamisa"
        )
    try:
        is_intact = metadata["checksum"] == _checksum(tensors, metadata)
        description = json.loads(metadata["description"])
        provenance = json.loads(metadata["provenance"])
        stored = Stored(metadata["kind"], description, provenance, tensors)
    except (KeyError, ValueError) as error:
        raise damaged from error
    if not is_intact:
        raise damaged
    if version < 2:
        stored = _from_format_1(stored)
    if version < 3:
        stored = _from_format_2(stored)
    return stored


def _read_safetensors(path: str | os.PathLike[str]) -> tuple[dict[str, str], dict[str, Tensor]]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        # Another program's file may be huge, and has nothing for us.
        names = file.keys() if "format_version" in metadata else []
        # Copies, because Windows will not replace a file that is still mapped.
        return metadata, {name: file.get_tensor(name).clone() for name in names}


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    checksum = 0
    if metadata["format_version"] != "1":  # That covers the tensors' bytes alone.
        layout = sorted((name, str(tensor.dtype), *tensor.shape) for name, tensor in tensors.items())
        covered = [layout, metadata["kind"], metadata["description"], metadata["provenance"]]
        checksum = zlib.crc32(json.dumps(covered).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def _from_format_1(stored: Stored) -> Stored:
    """Spell out what format 1 took for granted, and give its tensors their present names."""
    description = dict(stored.description)
    if stored.kind == "encoder":
        description["pooling"] = "last"
    elif stored.kind == "checkpoint":
        description["optimizer_numbers"] = {}
    elif stored.kind == "scorer":
        description["branches"] = [branch | {"borrowed_from": None} for branch in description.get("branches", ())]
        description["viewing"] = {"pixels": 768 * 512, "size": "native"}
        description["anchors_map"] = False

    prototypes = "prototypes.linear.parametrizations.weight.original"
    tensors = {}
    for name, tensor in stored.tensors.items():
        name = name.replace(f"{prototypes}0", "prototypes.length")
        name = name.replace(f"{prototypes}1", "prototypes.direction")
        tensors[name] = tensor
    if "memory.gram" in tensors:
        tensors["memory.penalty"] = torch.tensor(1.5)
    return stored._replace(description=description, tensors=tensors)


def _from_format_2(stored: Stored) -> Stored:
    """Format 2 had no tiles. Three of its built-in models borrowed the encoder of a `default` that has since gone."""
    if stored.kind != "scorer":
        return stored
    branches = []
    for branch in stored.description.get("branches", ()):
        borrowed_from_default = branch.get("borrowed_from") == "default"
        branches.append(branch | {"borrowed_from": FORMAT_2_ENCODER} if borrowed_from_default else branch)
    return stored._replace(description=stored.description | {"branches": branches, "tiles": None})
