"""Elements and their genes in the layout of the IGVF consortium's predictions."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import no_match
from pyreg.core.record import Record
from pyreg.core.version import VERSION
from pyreg.io.store.table_files import join_text
from pyreg.model.contigs import ucsc_name
from pyreg.model.genes import Genes, unversioned
from pyreg.model.intervals import PLACE, Intervals

# The consortium's validator asks for these, and only the user knows them.
USERS_KEYS = ("GenomeReference", "URL", "Assays", "SampleTermName", "SampleTermID")
# Newer files have the second name for the first.
SAMPLE_KEYS = ("SampleSummaryShort", "CellAnnotation")

_COLUMNS = (
    *("ElementChr", "ElementStart", "ElementEnd", "ElementName", "ElementClass"),
    *("GeneSymbol", "GeneEnsemblID", "GeneTSS", SAMPLE_KEYS[0], "Score", SAMPLE_KEYS[1]),
)
_CLASSES = ("intergenic", "genic", "promoter")


def header(samples: Iterable[str], min_score: float | None, given: Mapping[str, str]) -> str:
    lines = {"Source": "pyreg", "Version": VERSION} | dict.fromkeys(USERS_KEYS, "")
    lines |= {"SampleAgnostic": "False"} | dict.fromkeys(
        SAMPLE_KEYS, ", ".join(map(_plain, samples))
    )
    lines |= {"ScoreType": "positive_score"}
    lines |= {} if min_score is None else {"ScoreThreshold": f"{min_score:g}"}
    texts = (" ".join(f"# {key}: {value}".split()) for key, value in (lines | dict(given)).items())
    return "\n".join([*texts, "\t".join(_COLUMNS), ""])


def prediction_rows(
    pairs: Iterable[pd.DataFrame], genes: Genes, record: Record
) -> Iterator[pa.Table]:
    """From batches of `chrom start end gene probability group`, with text as categories."""
    ids = unversioned(genes.ids)
    symbols, ids = _texts(genes.names), _texts(ids.where(ids.str.match("ENS"), "NA"))
    lacking: list[str] = []
    lost = total = 0
    for rows in pairs:
        gene = genes.find(rows["gene"].cat.categories)[rows["gene"].cat.codes]
        lacking += list(rows["gene"][gene < 0].unique()[:4])
        lost, total = lost + (gene < 0).sum(), total + len(rows)
        rows, gene = rows[gene >= 0], gene[gene >= 0]
        element = rows.groupby(PLACE, observed=True, sort=False).ngroup().to_numpy()
        elements = Intervals.of(rows.iloc[np.unique(element, return_index=True)[1]])
        kind = elements.overlaps(genes.bodies).astype(np.int8)
        kind[genes.promoter_pairs(elements)[0]] = _CLASSES.index("promoter")
        chrom = _texts(map(ucsc_name, elements.contigs)).take(elements.contig)
        start, end = (pa.array(at).cast(chrom.type) for at in (elements.start, elements.end))
        name = join_text(chrom, ":", start, "-", end)
        own = chrom, elements.start, elements.end, name, _texts(_CLASSES).take(kind)
        sample = _texts(rows["group"].cat.categories).take(rows["group"].cat.codes.to_numpy())
        columns = [column.take(element) for column in own]
        columns += [symbols.take(gene), ids.take(gene), genes.tss[gene]]
        yield pa.table([*columns, sample, rows["probability"].to_numpy(), sample], _COLUMNS)
    if lost == total > 0:
        raise no_match("gene", "the table of elements", lacking, "the annotation", genes.names)
    remedy = "Give the `genes` that the elements were found with."
    record.leave_out("pairs", lost, "a gene that `genes` lacks", lacking, of=total, remedy=remedy)


def _texts(names: Iterable[str]) -> pa.Array:
    return pa.array(map(_plain, names), pa.large_string())


def _plain(name: str) -> str:
    """The layout knows no quotes, and its readers take # for a comment anywhere."""
    return re.sub(r'[\x00-\x1f"#]', "_", name)
