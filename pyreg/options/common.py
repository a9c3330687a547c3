"""Options that several commands share."""

from typing import Any

from pyreg.core.thresholds import CONFIDENT_Q
from pyreg.options.kinds import (
    REQUIRED,
    Option,
    choice,
    destination,
    file,
    named_lists,
    number,
    sample_files,
    text,
    whole,
)

Q_COLUMNS = ("q", "q_any", "q_diff")
MOTIF_P_VALUE = 1e-4
# Annotated starts are often hundreds of bases off, and a peak may stop short of the true one.
PROMOTER_UPSTREAM, PROMOTER_DOWNSTREAM = 1_000, 1_000

TABLE = destination("table", "Table to write: .parquet, .tsv, .tsv.gz, .txt or .csv.")
FOLDER = destination("folder", "Folder to write.")
THREADS = whole("Threads to use.", least=1, unset="the allowed cores")
SEED = whole("Seeds all sampling.", 0)
SCHEDULER = Option(
    "text",
    "A Dask scheduler's address (in Python, also a Client), to run the batches on its cluster.",
    metavar="ADDRESS",
).but()
COLLECT = Option(
    "python",
    "Whether to return the long tables. If false they only go to `output`, batch by batch.",
    True,
).but()

GENOME = file("The genome: 2bit, or FASTA, plain or bgzip.")
GENES = file("Genes: GTF, GFF3 or stranded BED.")
REQUIRED_GENES = GENES.but(default=REQUIRED)
MOTIFS = file("A HOMER, JASPAR, MEME, TRANSFAC, CIS-BP or HOCOMOCO file or folder, or 'jaspar'.")
MOTIF_TFS = file("A motif and a TF per row.", unset="from the motifs' names", needs="motifs")
P_VALUE = number(
    "Sets the threshold of motifs that have none of their own (JASPAR, MEME).",
    MOTIF_P_VALUE,
    above=0,
    below=1,
)
UPSTREAM = whole("A promoter's bases before a gene's start.", PROMOTER_UPSTREAM)
DOWNSTREAM = whole("A promoter's bases after a gene's start.", PROMOTER_DOWNSTREAM)

GROUPBY = text("The cells' column of types or tissues.", metavar="COLUMN")
OBS = sample_files(
    "A table of barcodes and their labels, or one per sample. Only these cells are used."
)
COUNTED_PEAKS = file("The peaks to count a fragments file in.")
LAYER = text("The layer of ATAC counts to use in place of X; 'raw' is also .raw.")
RNA = sample_files(
    "Single-cell RNA, or a file per sample.", unset="from `cells`, if there", needs="cells"
)
RNA_LAYER = text("The layer of RNA counts; 'raw' is also .raw.", needs="cells")
GROUP_EXPRESSION = file(
    "Bulk RNA with a column per group, in place of single-cell RNA.", needs="cells"
)
GROUP_COLUMNS = named_lists("The bulk columns of a group.", needs="expression", metavar="GROUP=A,B")
EXPRESSION_SCALE = choice(
    "The scale of expression that is not counts, TPM or FPKM; a logarithm is of 1 + x.",
    ("linear", "log", "log2", "log10"),
)

LINKS = file("Links, from coaccess or as Cicero's connections.")
MAIN_LINKS = LINKS.but(default=REQUIRED, argument=True)
ALL_PEAKS = sample_files(
    "All peaks: a BED file, or the cells' matrix or matrices.",
    or_else=True,
    unset="those with any link",
)
GROUP = text("Use only this group's links.")
MAX_Q = number(
    "Use only the links whose `q_column` is at most this; 1 takes all.",
    least=0,
    most=1,
    unset=f"{CONFIDENT_Q} if the links have a q",
)
Q_COLUMN = choice("The q that selects links.", Q_COLUMNS, "q")
MIN_SCORE = number("Use only what scores above this.", 0.0)

VARIANTS = file("Variants: VCF, BED, or a table of association, QTL or fine-mapping results.")
P_COLUMN = text(
    "The variants' p-value column, by name or number from 1, where it is not recognised.",
    needs="variants",
    metavar="NAME|N",
)
PIP_COLUMN = P_COLUMN.but(
    help="The column of fine-mapping probabilities, by name or number.", unset="pip"
)
_ROLES = (
    "chrom pos start end id ref alt effect_allele other_allele p mlog10p lnp z beta odds_ratio se "
    "pip credible_set locus trait test"
)


def _by_role(given: Any) -> dict[str, list[str]]:
    named = named_lists("").convert(given)
    if not named.keys() <= set(_ROLES.split()) or not all(named.values()):
        raise ValueError
    return named


VARIANT_COLUMNS = named_lists(
    "A column of the variants by name or number from 1, or none, where it is not recognised or "
    f"is mistaken. Of several, the first that a file has counts. The roles: {_ROLES}.",
    needs="variants",
    flag="variant_column",
    metavar="ROLE=NAME",
).but(expected=f"columns under some of the roles {_ROLES}", convert=_by_role)
CHAIN = file("A UCSC chain file that lifts the variants to the elements' build.", needs="variants")
