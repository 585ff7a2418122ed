"""Devices, kernels, processes, threads, signals, and writing a file whole."""

from shamisa.runtime.atomic import atomic_write
from shamisa.runtime.devices import choose_device, mixed_precision
from shamisa.runtime.processes import own_share, process_group, rank, world_size
from shamisa.runtime.sharding import sharded_map
from shamisa.runtime.threads import parallel_map, threaded_map

__all__ = [
    "atomic_write",
    "choose_device",
    "mixed_precision",
    "own_share",
    "parallel_map",
    "process_group",
    "rank",
    "sharded_map",
    "threaded_map",
    "world_size",
]
