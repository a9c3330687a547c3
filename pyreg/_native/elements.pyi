import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]
_Text = tuple[NDArray[np.uint8], _Integers]

class MalformedElement(ValueError): ...

class ElementNumbers:
    count: int
    def number(
        self, text: NDArray[np.uint8], offsets: _Integers
    ) -> tuple[_Integers, NDArray[np.int32]]: ...
    def distinct(self) -> tuple[_Text, _Text, _Integers, _Integers]: ...

def format_element_lists(
    first_element: _Integers,
    contig: _Integers,
    start: _Integers,
    end: _Integers,
    names: NDArray[np.uint8],
    name_offsets: _Integers,
) -> tuple[NDArray[np.uint8], _Integers]: ...
