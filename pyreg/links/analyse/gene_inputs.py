"""What `compare` is given about genes: the annotation, gene sets, signals and motifs."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pyreg.core.errors import no_match
from pyreg.core.record import PathLike, Record, is_path, source_name
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.reference.genes import read_gene_features, read_genes
from pyreg.io.reference.genome import open_genome
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.samples.signals import read_gene_signal, read_peak_signal
from pyreg.links.analyse.linked_sets import Library, LinkedSets
from pyreg.links.analyse.peak_motifs import motif_table
from pyreg.links.analyse.signal_tests import signal_table
from pyreg.links.genes.promoters import PromoterPeaks
from pyreg.model.intervals import Intervals
from pyreg.motifs.scoring import prepare
from pyreg.options.links import Compare


class GeneInputs:
    """Read and checked before any link is."""

    def __init__(self, options: Compare, record: Record) -> None:
        self._options, self._record = options, record
        self.genes = read_genes(options.genes, record)
        self.parts = read_gene_features(options.genes, record)
        given = options.gene_sets
        is_one = is_path(given) or isinstance(given, Mapping | pd.DataFrame | pd.Series)
        sources = [given] if is_one else given or []
        self._libraries = [self._library(source) for source in sources]
        self._gene_signal = self._peak_signal = self._genome = None
        if options.gene_signal is not None:
            labels = options.groupby, options.obs
            self._gene_signal = read_gene_signal(options.gene_signal, self.genes, record, *labels)
        if options.peak_signal is not None:
            self._peak_signal = read_peak_signal(options.peak_signal, record)
        if options.genome is not None:
            self._genome = open_genome(options.genome)
            self._motifs = load_motifs(options.motifs, record)
            self._scoring = prepare(self._motifs, record=record)

    def place(self, peaks: Intervals, source: object) -> None:
        """Meet all peaks, which come from `source`."""
        self.promoters = PromoterPeaks.of(peaks, source, self.genes, self._options, self._record)
        self._at_peaks = None if self._peak_signal is None else self._peak_signal.at(peaks)
        if self._genome is not None:
            self._covered = self._genome.covers(peaks, self._record, "peaks", source_name(source))

    def tests(self, sets: LinkedSets, groups: pd.Index) -> dict[str, pd.DataFrame]:
        """The tables that test the sets against what was given."""
        options, record, tables = self._options, self._record, {}
        if self._libraries:
            tables["enrichment"] = sets.enrichment(self._libraries, options.top_genes, record)
        if self._gene_signal is not None:
            signal = sets.on_background(self._gene_signal, source_name(options.gene_signal))
            tables["gene_signal"] = signal_table(signal, sets.genes, groups, "genes", record)
        if self._at_peaks is not None:
            tables["peak_signal"] = signal_table(
                self._at_peaks, sets.peaks, groups, "peaks", record
            )
        if self._genome is not None:
            own = {name: rows for (kind, name), rows in sets.peaks.items() if kind == "group"}
            scanned = self.promoters.peaks, self._covered, self._genome, self._motifs, self._scoring
            tables["motifs"] = motif_table(own, *scanned, options.threads)
        return tables

    def _library(self, source: PathLike | Library) -> Library:
        """A GMT file's sets, or any other file as one set that is named after it."""
        if isinstance(source, Mapping):
            return source
        name = Path(Path(source).name.removesuffix(".gz") if is_path(source) else "genes")
        if name.suffix.lower() == ".gmt":
            library: Library = read_gmt(source)
        else:
            library = {name.stem: read_gene_list(source, self._record)}
        members = list(dict.fromkeys(gene for each in library.values() for gene in each))
        if (self.genes.find(members) < 0).all():
            annotation = source_name(self._options.genes)
            raise no_match("gene", source, members, annotation, self.genes.names)
        return library
