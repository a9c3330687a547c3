"""The networks of a set of samples, in memory and as a folder."""

from pathlib import Path
from typing import Any

from pyreg.core.errors import InputError, first_names, require
from pyreg.core.record import Record, is_path, source_name
from pyreg.io.store.atomic import safe_file_name
from pyreg.io.store.networks import load_network
from pyreg.io.store.result import OpenResult
from pyreg.io.tables import Column
from pyreg.model.network import Network


def network_file(sample: str) -> str:
    return f"{safe_file_name(sample)}_network.txt"


def read_network(source: Any, sample: str | None = None) -> Network:
    """Open a network, to look into it or to hand it to several commands.

    Args:
        source: A file or DataFrame in pyreg's, PECA's or hReg-CNCC's columns; or what `network`
            returned, or its folder.
        sample: Whose network, where there are several.

    Returns:
        A `Network`, with `tfs`, `genes` and `elements`; the edges' `tf`, `gene` (positions in
        those) and `score`; `element_pairs()` and `to_frame()`.
    """
    record = Record("read_network", {"network": source})
    if not (is_path(source) and Path(source).is_dir()):
        require(sample is None, "`sample` goes with a result of network, or its folder")
        return load_network(source, record, need_elements=False)
    samples = list(OpenResult(source).table("networks", [Column("sample")], record)["sample"])
    if sample not in samples and (sample is not None or len(samples) > 1):
        cause = f"`sample` must be one of {', '.join(first_names(samples, 20))}, not {sample!r}"
        raise InputError(cause, source_name(source))
    return load_network(Path(source) / network_file(sample or samples[0]), record)
