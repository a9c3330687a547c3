"""From the user's cells to groups that are ready to be fitted."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pyreg.core.errors import InputError, require_extra
from pyreg.core.parallel import ordered_map
from pyreg.core.record import Record, source_name
from pyreg.io.cells.numbers import cell_numbers
from pyreg.io.cells.obs import read_cell_table
from pyreg.io.cells.read import Cells
from pyreg.io.store.checkpoints import Checkpoints
from pyreg.io.tables import TableSource
from pyreg.links.fit.covariates import extend_basis, model_basis
from pyreg.links.fit.embedding import cell_map
from pyreg.links.fit.groups import Group, column_blocks
from pyreg.links.fit.metacells import over_size_factors
from pyreg.links.fit.presets import Preset
from pyreg.links.fit.selection import Study
from pyreg.links.fit.states import cell_states
from pyreg.links.fit.windows import Sites

_USUAL_EMBEDDINGS = ("X_tsne", "X_umap")


def stored_embedding(
    cells: Cells, embedding: TableSource | None, record: Record
) -> np.ndarray | None:
    """The embedding that the user names or gives as a table, else the cells' own map, if any."""
    if embedding is None:
        embedding = next((key for key in _USUAL_EMBEDDINGS if key in cells.embeddings), None)
    if embedding is None:
        return None
    record.parameters["embedding"] = source_name(embedding)
    if isinstance(embedding, str) and embedding in cells.embeddings:
        return cells.embeddings[embedding]
    try:
        record.add_input("embedding", embedding)
    except InputError:
        held = ", ".join(cells.embeddings) or "none"
        message = f"neither a file nor one of the cells' embeddings ({held})"
        raise InputError(message, embedding) from None
    table = read_cell_table(embedding, record, cells.obs.index).reindex(cells.obs.index)
    points = np.empty(table.shape)
    for axis, (name, values) in enumerate(table.items()):
        points[:, axis] = cell_numbers(values, f"{source_name(embedding)}, column {name}")
    return points


def tsne_embedding(
    matrix: sparse.csr_array, study: Study, pieces: Checkpoints, seed: int, threads: int | None
) -> np.ndarray:
    """Each group's own t-SNE. These take minutes, so each is kept as a piece."""
    require_extra("sklearn.manifold", "tsne")
    rows = {f"map-{number}": group for number, group in enumerate(study.rows.values())}
    missing = [name for name in rows if name not in pieces]
    maps = ordered_map(
        lambda name: cell_map(matrix, rows[name], seed),
        missing,
        threads=threads,
        description="t-SNE",
    )
    for name, points in zip(missing, maps, strict=True):
        pieces[name] = {"points": points}
    embedding = np.zeros((matrix.shape[0], 2))
    for name, group in rows.items():
        points = pieces[name]["points"]
        embedding[group, : points.shape[1]] = points
    return embedding


def make_groups(
    matrix: sparse.csr_array,
    study: Study,
    preset: Preset,
    bags: list[sparse.csr_array] | None,
    threads: int | None,
) -> list[Group]:
    depth = np.diff(matrix.indptr).astype(float)
    blocks = column_blocks(matrix, list(study.rows.values()), study.peaks.index.to_numpy(), threads)
    groups = []
    for number, (name, rows) in enumerate(study.rows.items()):
        basis = model_basis(depth[rows], study.covariates.iloc[rows])
        if basis.shape[1] >= len(rows):
            raise InputError(
                f"the covariates explain all {len(rows):,} cells of the group {name} exactly; "
                "name columns with fewer labels"
            )
        scaled = None
        if bags is not None:
            scaled = over_size_factors(bags[number], matrix, rows, binary=preset.logarithm)
        groups.append(Group(name, blocks[number], basis, depth[rows].mean(), scaled))
    return groups


def with_states(
    groups: list[Group], sites: Sites, window: int, most: int, seed: int, threads: int | None
) -> list[Group]:
    """The groups, with their cell states added to what is regressed out."""
    position = sites.unrolled(window)

    def extended(group: Group) -> Group:
        basis = extend_basis(group.basis, cell_states(group, position, most, seed))
        return replace(group, basis=basis, states=basis.shape[1] - group.basis.shape[1])

    return list(ordered_map(extended, groups, threads=threads, description="Cell states"))
