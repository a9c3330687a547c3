import pandas as pd

from pyreg.io.store.result import save


def test_a_table_with_a_column_named_uns_is_not_taken_for_an_anndata(tmp_path, record):
    table = save(pd.DataFrame({"uns": [1]}), record, tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "uns\n1\n"
    assert table.attrs["pyreg"]["command"] == record.command
