"""Reading variants, and checking their places and alleles against the genome."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from pyreg.annotation.builds import AUTOSOMES, GRCH37
from pyreg.core.errors import InputError, first_names
from pyreg.core.log import log, silenced
from pyreg.core.parallel import progress
from pyreg.core.record import PathLike, Record, source_name
from pyreg.core.reuse import is_reusing, reusable
from pyreg.io.reference.genome import Genome, SizesSource, check_ends, open_genome, read_sizes
from pyreg.io.tables import TableSource
from pyreg.io.variants.layouts import is_association_catalog, named_columns
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import is_human, places, require_p_values, require_pips, variant_batches
from pyreg.model.contigs import match_contigs, require_shared_contigs
from pyreg.options.annotation import Annotate, Enrich

MAX_ALLELE_LENGTH = 1000

# On the wrong build neither allele matches for half of SNPs, and the stated one not for 3 in 4.
_MOST_WRONG = {("mismatch",): 0.2, ("mismatch", "swapped"): 0.5}
_FEWEST_TO_BLAME_THE_BUILD = 3
_FEW_MISMATCHES = 0.1
_SAMPLE_SIZE = 5000
_ADVICE = "the variants seem to be of another genome build, which `chain` can lift over"
_DISAGREEMENTS = {
    "mismatch": "have no allele that matches the genome",
    "swapped": "state a reference allele that is not the genome's, and were turned round",
}
_BASES = re.compile(f"[ACGT]{{1,{MAX_ALLELE_LENGTH}}}")


def read_variants(
    options: Annotate | Enrich, contigs: Iterable[str], record: Record
) -> Iterator[pa.Table]:
    batches = lifted_batches(
        options.variants, record, chain=options.chain, contigs=contigs, **named_columns(options)
    )
    with progress("Reading variants", unit=" rows", unit_scale=True) as bar:
        for batch in batches:
            bar.update(len(batch))
            yield batch


def check_variants(options: Annotate | Enrich) -> None:
    """Find what is wrong with the file before the network that it is to meet exists.

    A study checks the whole file, once. A lone command is about to, so one batch is enough.
    """
    variants, chain, named = options.variants, options.chain, named_columns(options)
    if isinstance(options, Annotate):
        genome, sizes, needs_p = options.genome, None, options.max_p is not None
    else:
        genome, sizes, needs_p = None, options.sizes, options.thresholds is not None
    if genome is not None and chain is None:
        _refuse_catalog_on_grch37(variants, open_genome(genome))
    with silenced():  # the reading that counts says what is left out
        if is_reusing():
            first = _checked_sample(variants, chain, json.dumps(named), genome, sizes)
        else:
            first = next(variant_batches(variants, Record("check"), **named))
    if needs_p:
        require_p_values(first, variants)
    if isinstance(options, Annotate) and options.min_pip:
        require_pips(first, variants)


@reusable
def _checked_sample(
    source: TableSource,
    chain: PathLike | None,
    named: str,
    genome: PathLike | None,
    sizes: SizesSource | None,
) -> pa.Table:
    name, record = source_name(source), Record("check")
    lengths = {} if genome is None else open_genome(genome).sizes
    lengths = lengths if sizes is None else read_sizes(sizes, record)
    sample = _sample(source, chain, named, is_human(lengths))
    spans, reference = places(sample), source_name(genome or sizes)
    if lengths:
        require_shared_contigs(name, spans.chrom, reference, lengths)
    if genome is not None:
        check = BuildCheck(open_genome(genome), name)
        check.add(sample)
        check.verdict()
    else:
        ends = match_contigs(spans.chrom, lengths).map(lengths).to_numpy(float)
        check_ends(spans, ends, reference, name, sample["line"].to_numpy())
    return sample


@reusable
def _sample(source: TableSource, chain: PathLike | None, named: str, human: bool) -> pa.Table:
    """Of each contig, the rows that `BuildCheck` would take and those that reach furthest.

    `named` is `named_columns` as JSON, which can be a key for reuse.
    """
    seen: Counter[str] = Counter()
    kept, record, contigs = [], Record("check"), ["X"] if human else []
    for batch in lifted_batches(source, record, chain=chain, contigs=contigs, **json.loads(named)):
        spans = batch.select(["chrom", "end"]).to_pandas(strings_to_categorical=True)
        by_contig = spans.groupby("chrom", observed=True)["end"]
        number = by_contig.cumcount() + spans["chrom"].map(seen.__getitem__).to_numpy(int)
        is_kept = (number < _SAMPLE_SIZE) | (spans["end"] == by_contig.transform("max"))
        kept.append(batch.filter(is_kept.to_numpy()))
        seen.update(by_contig.size().to_dict())
    return pa.concat_tables(kept)


def _refuse_catalog_on_grch37(source: TableSource, genome: Genome) -> None:
    """The Catalog's associations have no reference alleles to check, but their build is known."""
    if set(genome.sizes.values()) & set(AUTOSOMES[GRCH37]) and is_association_catalog(source):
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
        self._wanted = _SAMPLE_SIZE

    def add(self, batch: pa.Table) -> None:
        if self._wanted > 0:
            on_genome = match_contigs(batch["chrom"].to_pandas(), self.genome.sizes).notna()
            sample = batch.filter(on_genome.to_numpy())[: self._wanted].to_pandas()
            self._checked.append(orient(sample, self.genome, self.source))
            self._wanted -= len(sample)
            if self._wanted <= 0:
                self.verdict()  # before the rest of a long file is read

    def oriented(self, rows: pd.DataFrame, record: Record) -> pd.DataFrame:
        """`orient` of `rows`, once all batches are added, with what disagrees reported."""
        unchecked = rows["chrom"][match_contigs(rows["chrom"], self.genome.sizes).isna()]
        if len(unchecked):
            log.warning(
                f"The alleles of {len(unchecked):,} variants are not checked: they lie on contigs "
                f"that {self.genome.path} lacks (such as {', '.join(first_names(unchecked))})"
            )
        checked, rows = self.verdict(), orient(rows, self.genome, self.source)
        record.checks["alleles_against_genome"] = checked["alleles"].value_counts().to_dict()
        seen = pd.concat([checked, rows]).drop_duplicates("line")
        for kind, text in _DISAGREEMENTS.items():
            if len(names := seen["name"][seen["alleles"] == kind]):
                examples = ", ".join(first_names(names))
                log.warning("%d variants %s (such as %s)", len(names), text, examples)
        return rows

    def verdict(self) -> pd.DataFrame:
        """The variants that were checked. Raises if too many disagree with the genome."""
        checked = pd.concat(self._checked, ignore_index=True)
        compared = checked[checked["alleles"].isin(["match", "swapped", "mismatch"])]
        # A file's REF may be only the commoner allele, but on its own build one of the two matches.
        if (compared["alleles"] == "mismatch").sum() <= _FEW_MISMATCHES * len(compared):
            return checked
        for kinds, limit in _MOST_WRONG.items():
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
