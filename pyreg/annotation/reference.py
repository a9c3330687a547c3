"""Checking variants' alleles against the genome, and finding which one is the reference."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.core.errors import InputError
from pyreg.core.record import Record, source_name
from pyreg.io.reference.genome import Genome
from pyreg.io.tables import TableSource
from pyreg.io.variants.layouts import is_association_catalog
from pyreg.model.contigs import match_contigs

MAX_ALLELE_LENGTH = 1000

# On the wrong build neither allele matches for half of SNPs, and the stated one not for 3 in 4.
_MAX_MISMATCHED = 0.2
_MAX_MISSTATED = 0.5
_FEWEST_TO_BLAME_THE_BUILD = 3
SAMPLE_SIZE = 5000
_ADVICE = "the variants seem to be of another genome build, which `chain` can lift over"
_BASES = re.compile(f"[ACGT]{{1,{MAX_ALLELE_LENGTH}}}")
_GRCH37_AUTOSOMES = (
    249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
    141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
    81195210, 78077248, 59128983, 63025520, 48129895, 51304566,
)  # fmt: skip


def refuse_catalog_on_grch37(source: TableSource, genome: Genome) -> None:
    """The Catalog's associations have no reference alleles to check, but their build is known."""
    if set(genome.sizes.values()) & set(_GRCH37_AUTOSOMES) and is_association_catalog(source):
        raise InputError(
            f"the GWAS Catalog is on GRCh38, but {genome.path} is GRCh37 (hg19): another genome "
            "build. Give `chain`, or if the positions are lifted already, rename CHR_POS to POS",
            source_name(source),
        )


def orient(variants: pd.DataFrame, genome: Genome, source: str) -> pd.DataFrame:
    """`variants` with `ref` as the genome has it, and in `alleles` how that came about.

    That is `match`; `swapped` (the file's stated reference was not the genome's, its alternate
    was); `assumed` (the file leaves it open); `mismatch`; or `unknown` (nothing to compare).
    """
    sizes = genome.lengths(variants["chrom"])
    start, known = variants["start"].to_numpy(), ~np.isnan(sizes)
    if (start >= sizes).any():
        row = variants[start >= sizes].iloc[0]
        cause = f"{row['name']} lies past the end of {row['chrom']} in {genome.path}"
        raise InputError(f"{cause}; {_ADVICE}", source, int(row["line"]))
    longest = np.maximum(variants["ref"].str.len(), variants["alt"].str.len())
    end = np.minimum(start + longest.clip(1, MAX_ALLELE_LENGTH), sizes)
    bases = np.full(len(variants), "", dtype=object)
    bases[known] = genome.sequences(variants.assign(end=end)[known].astype({"end": np.int64}))
    rows = zip(variants["ref"], variants["alt"], variants["ref_stated"], bases, strict=True)
    columns = ["ref", "alt", "alleles"]
    oriented = pd.DataFrame([_orient(*row) for row in rows], variants.index, columns, dtype=object)
    return variants.assign(**oriented)


def _orient(ref: str, alt: str, ref_stated: bool, bases: str) -> tuple[str, str, str]:
    alts = [allele for allele in alt.split(",") if _BASES.fullmatch(allele) and allele != ref]
    if not alts or not _BASES.match(bases):
        return ref, alt, "unknown"
    if not ref:  # the GWAS Catalog gives the risk allele alone
        is_other_base = len(alt) == 1 and alt != bases[0]
        return (bases[0], alt, "assumed") if is_other_base else (ref, alt, "unknown")
    if not _BASES.fullmatch(ref):
        return ref, alt, "unknown"

    matching = [allele for allele in (ref, *alts) if bases.startswith(allele)]
    if not matching:
        return ref, alt, "mismatch"
    if ref_stated and ref in matching:
        return ref, ",".join(alts), "match"
    # Where both of an indel's alleles match, it is a deletion or an insertion in a repeat.
    actual = max(matching, key=len)
    others = ",".join(allele for allele in (ref, *alts) if allele != actual)
    return actual, others, "swapped" if ref_stated else "assumed" if matching[1:] else "match"


class BuildCheck:
    """Compares the first few thousand variants on the genome's contigs with it."""

    def __init__(self, genome: Genome, source: str) -> None:
        self.genome, self.source = genome, source
        self._checked: list[pd.DataFrame] = []
        self._wanted = SAMPLE_SIZE

    def add(self, batch: pa.Table) -> None:
        if self._wanted > 0:
            on_genome = match_contigs(batch["chrom"].to_pandas(), self.genome.sizes).notna()
            sample = batch.filter(on_genome.to_numpy())[: self._wanted].to_pandas()
            self._checked.append(orient(sample, self.genome, self.source))
            self._wanted -= len(sample)
            if self._wanted <= 0:
                self._verdict()  # before the rest of a long file is read

    def finish(self, record: Record) -> pd.DataFrame:
        """The variants that were checked. Raises if too many disagree with the genome."""
        checked = self._verdict()
        record.checks["alleles_against_genome"] = checked["alleles"].value_counts().to_dict()
        return checked

    def _verdict(self) -> pd.DataFrame:
        checked = pd.concat(self._checked, ignore_index=True)
        compared = checked[checked["alleles"].isin(["match", "swapped", "mismatch"])]
        for kinds, limit in [
            (["mismatch"], _MAX_MISMATCHED),
            (["mismatch", "swapped"], _MAX_MISSTATED),
        ]:
            wrong = compared[compared["alleles"].isin(kinds)]
            if len(wrong) >= _FEWEST_TO_BLAME_THE_BUILD and len(wrong) > limit * len(compared):
                raise InputError(
                    f"the reference allele disagrees with {self.genome.path} for {len(wrong):,} of "
                    f"{len(compared):,} variants checked, such as {wrong['name'].iloc[0]}; "
                    + _ADVICE,
                    self.source,
                    int(wrong["line"].iloc[0]),
                )
        return checked
