"""Reading any table. It is finished: add no more guessing to it."""

from pyreg.core.names import name_key
from pyreg.io.tables.fields import Place, convert, text_buffers
from pyreg.io.tables.layout import MISSING, NUMBER, Column, locate, optional
from pyreg.io.tables.read import (
    LINE,
    TableSource,
    column_names,
    is_text_file,
    read_batches,
    read_table,
)
