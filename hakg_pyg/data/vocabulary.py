"""Ids and names, held as one block of text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

_FEW = 8  # times fewer than a vocabulary has


class Vocabulary(Sequence[str]):
    """An immutable list of texts in an Arrow array, with no Python object for each.

    Args:
        texts: The texts, in the order of their numbers.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        if isinstance(texts, Vocabulary):
            texts = texts.array
        is_arrow = isinstance(texts, pa.Array)
        self.array: pa.Array = texts if is_arrow else pa.array(texts, pa.large_string())

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, place: int) -> str: ...

    @overload
    def __getitem__(self, place: slice) -> list[str]: ...

    def __getitem__(self, place: int | slice) -> str | list[str]:
        if isinstance(place, slice):
            return self.array[place].to_pylist()
        return self.array[int(place)].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self.array.to_pylist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary | list) and list(self) == list(other)

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and self.numbers([text])[0] >= 0

    def __repr__(self) -> str:
        return repr(list(self))

    def numbers(self, texts: Iterable[str]) -> np.ndarray:
        """The number of each text, or -1 where there is none."""
        wanted = Vocabulary(texts).array
        if len(wanted) > len(self) // _FEW:
            return pc.index_in(wanted, self.array).fill_null(-1).to_numpy()
        # A table of the few is quicker to build than one of all.
        hits = pc.indices_nonzero(pc.is_in(self.array, wanted))
        places = pc.index_in(wanted, self.array.take(hits))
        return hits.cast(pa.int32()).take(places).fill_null(-1).to_numpy()

    def state(self) -> dict[str, Tensor]:
        """The texts as tensors."""
        _, offsets, text = self.array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(self) + 1)
        letters = np.frombuffer(text or b"", np.uint8, ends[-1])
        return {"offsets": torch.tensor(ends), "text": torch.tensor(letters)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Vocabulary":
        """The inverse of :meth:`state`."""
        offsets, text = (pa.py_buffer(state[name].numpy()) for name in ("offsets", "text"))
        array = pa.LargeStringArray.from_buffers(len(state["offsets"]) - 1, offsets, text)
        array.validate(full=True)
        return Vocabulary(array)
