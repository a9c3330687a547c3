"""Single-cell matrices and fragments, in every container."""

from pyreg.io.cells.read import read_cells
