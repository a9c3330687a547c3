"""One sample's expression, read as the stages read it."""

from pyreg.io.samples.expression import expression_columns, own_column, read_expression_table


def read_expression(source, record, column=None, genes=None, scale=None):
    chosen = own_column(expression_columns(source), column, source)
    return read_expression_table(source, record, [chosen], genes, scale=scale)[chosen]
