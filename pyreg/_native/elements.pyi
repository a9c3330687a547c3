import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]
_Text = tuple[NDArray[np.uint8], _Integers]
_Bytes = NDArray[np.uint8]

class NameNumbers:
    count: int
    def number(self, text: _Bytes, spans: _Integers) -> NDArray[np.int32]: ...
    def distinct(self) -> _Text: ...

class PlainRows:
    def split(
        self, text: _Bytes, width: int, list_column: int
    ) -> tuple[_Integers, _Integers, _Integers] | None: ...

def gather(text: _Bytes, spans: _Integers) -> _Text: ...
def parse_elements(text: _Bytes, offsets: _Integers) -> _Integers: ...
def split_lists(text: _Bytes, offsets: _Integers) -> tuple[_Integers, _Integers]: ...
def bound_elements(
    tf: NDArray[np.int32],
    first: _Integers,
    last: _Integers,
    listed: NDArray[np.int32],
    bound: _Bytes,
) -> tuple[NDArray[np.int32], _Integers]: ...
def format_element_lists(
    first_element: _Integers,
    contig: _Integers,
    start: _Integers,
    end: _Integers,
    names: NDArray[np.uint8],
    name_offsets: _Integers,
) -> tuple[NDArray[np.uint8], _Integers]: ...
