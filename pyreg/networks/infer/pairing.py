"""Which group and donor each RNA cell belongs to: by its barcode, or by its own labels."""

import pandas as pd

from pyreg.core.errors import InputError, no_match
from pyreg.core.log import log

# Of the way from chance to full agreement (Cohen's kappa).
_LEAST_AGREEMENT = 0.5


def are_row_numbers(names: pd.Index) -> bool:
    """AnnData numbers the cells that have no names, and R does so from 1."""
    return bool(names.str.fullmatch(r"\d+").all())


def rna_labels(
    atac: pd.DataFrame, own: pd.DataFrame, atac_name: str, rna_name: str
) -> pd.DataFrame:
    """`group donor` of the RNA's cells. `own` has those of the two that the RNA holds itself."""
    is_numbered = are_row_numbers(atac.index) and are_row_numbers(own.index)
    # Separate experiments share a few barcodes by chance, so pairing takes most of them.
    if not is_numbered and 2 * own.index.isin(atac.index).sum() > min(len(atac), len(own)):
        paired = atac.reindex(own.index)
        for column in own:
            _require_agreement(paired[column], own[column], atac_name, rna_name)
        return paired
    if len(own.columns) == len(atac.columns):
        cause = "has row numbers for barcodes" if is_numbered else "is of other cells"
        log.info("The RNA %s; grouping its cells by their own labels.", cause)
        return own
    if is_numbered:
        raise InputError(
            f"its cells and those of {atac_name} are named by row numbers, which do not show that "
            "they are the same cells. Give both their barcodes, or give the RNA its own group and "
            "donor columns",
            rna_name,
        )
    error = no_match("set of barcodes", atac_name, atac.index, rna_name, own.index)
    raise InputError(f"{error}. RNA of other cells needs its own group and donor columns")


def _require_agreement(paired: pd.Series, own: pd.Series, atac_name: str, rna_name: str) -> None:
    # Labels that only one side uses, such as finer types, say nothing against the pairing.
    comparable = paired.isin(own.dropna()) & own.isin(paired.dropna())
    paired, own = paired[comparable], own[comparable]
    differing = int((paired != own).sum())
    if not differing:
        return
    chance = paired.value_counts(normalize=True).mul(own.value_counts(normalize=True)).sum()
    count = f"{differing:,} of {len(own):,} cells of the same name"
    if differing / len(own) > (1 - _LEAST_AGREEMENT) * (1 - chance):
        raise InputError(
            f"its {own.name} labels and those of {atac_name} disagree for {count}. If they are "
            "other cells, give them other names; if they are the same, drop the RNA's column",
            rna_name,
        )
    log.warning("The RNA's own %s differs for %s; the ATAC's is used.", own.name, count)
