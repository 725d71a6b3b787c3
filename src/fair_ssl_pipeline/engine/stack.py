"""The members of a stack: their device, their seeds and their data."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
import torch

from fair_ssl_pipeline.errors import InputError, Problem, Setting, require_choice

# On a CPU, a step stops getting cheaper per member at about 64, and only memory grows.
_MAX_MEMBERS = {"cpu": 64, "cuda": 512}
_MAX_CELLS = {"cpu": 250_000_000, "cuda": 1_000_000_000}  # 1 and 4 GB of float32
_IS_CPU_ONLY = ContextVar("is_cpu_only", default=False)


class DeviceWarning(Problem, RuntimeWarning):
    """The GPU failed, and the work goes on without it."""


def check_device(name: str) -> None:
    """Refuse a device setting that names no device of this machine."""
    if name == "auto":
        return
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            "{setting} must be 'auto', 'cpu' or 'cuda', not {value!r}.",
            code="unknown_device",
            setting=Setting("device"),
            value=name,
        ) from error
    require_choice("device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            "{setting} is {value!r}, but PyTorch sees no such GPU. Use 'auto'.",
            code="gpu_missing",
            setting=Setting("device"),
            value=name,
        )


def pick_device(name: str) -> torch.device:
    """Resolve a device setting; "auto" is CUDA when it is present and works.

    Trying a GPU opens a context on it, which `check_device` does not.
    """
    check_device(name)
    # The count can see a GPU that the driver cannot start, and that deserves the warning too.
    has_gpu = not _IS_CPU_ONLY.get() and (torch.cuda.device_count() or torch.cuda.is_available())
    device = torch.device("cuda" if name == "auto" else name)
    if device.type == "cpu" or not has_gpu:
        return torch.device("cpu")
    if not (fault := _fault(device)):
        return device
    if name != "auto":
        raise InputError(
            "{setting} is {value!r}, but that GPU cannot be used ({fault}). Use 'cpu'.",
            code="gpu_unusable",
            setting=Setting("device"),
            value=name,
            fault=fault,
        )
    warning = DeviceWarning(
        "The GPU cannot be used ({fault}), so networks train on the CPU. "
        "Set {setting} to 'cpu' to skip this check.",
        code="gpu_unusable",
        setting=Setting("device"),
        fault=fault,
    )
    warnings.warn(warning, stacklevel=1)  # From one place, so that Python shows it once.
    return torch.device("cpu")


@cache
def _fault(device: torch.device) -> str:
    """Why the GPU cannot compute, or "" when it can.

    `is_available` only counts devices. One that is busy or full, or that this build of PyTorch has
    no kernels for, fails at its first operation.
    """
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except Exception as error:  # CUDA's start raises RuntimeError, AssertionError and its own class
        return (str(error).strip() or type(error).__name__).splitlines()[0]
    return ""


@contextmanager
def cpu_only() -> Iterator[None]:
    """Leave every GPU alone, whatever the settings say: for one of several processes."""
    token = _IS_CPU_ONLY.set(True)
    try:
        yield
    finally:
        _IS_CPU_ONLY.reset(token)


def stack_size(device: torch.device, cells: int) -> int:
    """The most members to train at once, when each has a table of so many cells."""
    return max(1, min(_MAX_MEMBERS[device.type], _MAX_CELLS[device.type] // cells))


class Stack:
    """Several models that train as one.

    Every random number of a member comes from its own seed and is drawn at its own width, so a
    member does not depend on the others.
    """

    def __init__(self, seeds: Sequence[int], device: str = "auto") -> None:
        self.device = pick_device(device)
        self._seeds = [np.random.SeedSequence(seed) for seed in seeds]

    def __len__(self) -> int:
        return len(self._seeds)

    def generators(self) -> list[np.random.Generator]:
        """Return a new, independent generator for each member."""
        return [np.random.default_rng(seed.spawn(1)[0]) for seed in self._seeds]

    def each(self, value: int | Sequence[int]) -> list[int]:
        """Return one value for each member, from one for all or one for each."""
        return np.broadcast_to(value, len(self)).tolist()

    def tensor(self, values: Sequence[np.ndarray] | Sequence[float]) -> torch.Tensor:
        """Join one number or array per member into (members, ...), padded with zeros."""
        arrays = [np.asarray(value) for value in values]
        joined = np.zeros((len(arrays), *map(max, zip(*map(np.shape, arrays), strict=True))), "f4")
        for member, array in enumerate(arrays):
            joined[(slice(member, member + 1), *(slice(size) for size in array.shape))] = array
        return torch.from_numpy(joined).to(self.device)


class Tables:
    """The members' rows, placed on the device once. A batch is then an index tensor.

    Each member gives named arrays of the shape (rows,) or (rows, features). They are laid end to
    end, with features padded by zeros. Members that give the same object share its rows.
    """

    def __init__(self, data: Sequence[Mapping[str, np.ndarray]], device: torch.device) -> None:
        distinct = {id(table): table for table in data}
        ends = np.cumsum([len(next(iter(table.values()))) for table in distinct.values()])
        starts = dict(zip(distinct, [0, *ends[:-1]], strict=True))
        self.starts = np.array([starts[id(table)] for table in data])
        self.columns = {}
        for name in data[0]:
            arrays = [table[name] for table in distinct.values()]
            joined = np.zeros((ends[-1], *max(array.shape[1:] for array in arrays)), "f4")
            for start, array in zip(starts.values(), arrays, strict=True):
                joined[(slice(start, start + len(array)), *map(slice, array.shape[1:]))] = array
            self.columns[name] = torch.from_numpy(joined).to(device)

    def gather(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return (members, batch[, features]) of each column, for (members, batch) positions."""
        flat = rows.view(-1)
        return {
            name: column.index_select(0, flat).view(*rows.shape, *column.shape[1:])
            for name, column in self.columns.items()
        }
