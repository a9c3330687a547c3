"""Reading every input of a study once, so that no mistake waits for the end of long work."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyreg.annotation.reference import BuildCheck
from pyreg.core.errors import InputError, no_match, require, require_extra
from pyreg.core.log import silenced
from pyreg.core.record import Record
from pyreg.io.cells.read import has_rna, read_cells
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.reference.genes import read_genes
from pyreg.io.reference.genome import Genome, open_genome, read_sizes
from pyreg.io.reference.known import read_known_edges
from pyreg.io.reference.motifs import load_motifs
from pyreg.io.reference.regions import read_regions
from pyreg.io.samples.peaks import read_peak_calls
from pyreg.io.samples.priors import read_priors
from pyreg.io.samples.sheet import read_sample_sheet
from pyreg.io.samples.signals import read_gene_signal, read_peak_signal
from pyreg.io.variants.liftover import lifted_batches
from pyreg.io.variants.read import require_p_values
from pyreg.links.fit.embedding import stored_embedding
from pyreg.model.cells import Cells
from pyreg.model.contigs import require_shared_contigs
from pyreg.motifs.scoring import P_VALUE, prepare
from pyreg.motifs.tfs import motif_tf_pairs
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES
from pyreg.networks.infer.pseudobulk import pseudobulk
from pyreg.networks.infer.samples import sheet_expression
from pyreg.options.networks import Consensus, Network
from pyreg.pipeline.config import Config, files_in


@dataclass(frozen=True)
class Findings:
    """What the inputs turned out to hold, as far as it decides which stages run."""

    samples: list[str]  # those with RNA
    learns_priors: bool


def preflight(config: Config) -> Findings:
    with silenced():  # the stages say what they leave out
        return _Check(config).findings()


class _Check:
    def __init__(self, config: Config) -> None:
        self.config, self.given, self.record = config, config.inputs, Record("run")
        self.genes: pd.DataFrame | None = None
        self.genome: Genome | None = None
        self.contigs: list[str] = []  # of the peaks that the networks can use

    def findings(self) -> Findings:
        given, record = self.given, self.record
        self._options()
        if "genes" in given:
            self.known = read_genes(given["genes"], record)
            self.genes = self.known.table
        self.genome = open_genome(given["genome"]) if "genome" in given else None
        library = load_motifs(given["motifs"], record) if "motifs" in given else None
        if library is not None:
            prepare(library, self.config.tables["network"].get("p_value", P_VALUE), record)
        read_priors(given.get("priors"), record)
        if "panel" in given:
            count = len(self._sheet(given["panel"])[0])
            few = f"{given['panel']}: a panel needs {MIN_PANEL_SAMPLES} samples, not {count}"
            require(count >= MIN_PANEL_SAMPLES, few)

        cell_groups = self._cells() if "cells" in given else []
        expression: dict[str, pd.Series] = {}
        groups: set[str] = set()
        if "samples" in given:
            expression, groups = self._sheet(given["samples"])
            linked = {self.config.tables["network"].get("group")} - {None} or groups
            if cell_groups and cell_groups != ["all"] and not linked & {*cell_groups}:
                names = sorted(map(str, linked))
                raise no_match("group", given["samples"], names, given["cells"], cell_groups)
        elif self.genes is not None:
            expression = self._pseudobulk(self.genes)
        if library is not None and expression:
            measured = pd.Index(pd.concat(expression.values()).index.unique())
            motif_tf_pairs(library, given.get("motif_tfs"), measured, record)
        weighted = self.config.tables["consensus"].get("weights", {})
        for name in weighted.keys() - expression.keys():
            raise no_match("sample", "consensus.weights", [name], "the study", expression)

        self._queries()
        self._side_files()
        is_panel = len(expression) >= MIN_PANEL_SAMPLES and len(groups) > 1
        return Findings(samples=list(expression), learns_priors=is_panel)

    def _options(self) -> None:
        """Those of later stages; `coaccess` is the first and checks its own at once."""
        tables = self.config.tables
        try:
            for declared in (Consensus, Network):
                for keyword, value in tables[declared.COMMAND].items():
                    if keyword != "weights":
                        declared.DECLARED[keyword].checked(keyword, value)
        except InputError as error:
            raise InputError(str(error), self.config.path) from None

    def _peaks(self, peaks: pd.DataFrame, source: object) -> None:
        if self.genome is not None:
            peaks = peaks[self.genome.covers(peaks, self.record, "peaks", source)]
        if self.genes is not None:
            require_shared_contigs(source, peaks["chrom"], self.given["genes"], self.genes["chrom"])
        self.contigs += list(peaks["chrom"].unique())

    def _cells(self) -> list[str]:
        source, options = self.given["cells"], self.config.tables["coaccess"]
        cells = read_cells(source, self.record, **self.config.given("obs", "peaks", "layer"))
        self._peaks(cells.peaks.frame(), source)
        for column in [*self.config.given("donor").values(), *options.get("covariates", ())]:
            cells.labels(column)
        finds_bags = "preset" in options and "metacells" not in options
        if finds_bags and stored_embedding(cells, options.get("embedding"), self.record) is None:
            require_extra("sklearn", "tsne")
        groups = ["all"]
        if "groupby" in self.given:
            groups = list(cells.labels(self.given["groupby"]).dropna().unique())
        self._comparison(cells, groups)
        return groups

    def _comparison(self, cells: Cells, groups: list[str]) -> None:
        options = self.config.tables["compare"]
        named = [name for members in options.get("subsets", {}).values() for name in members]
        named += [name for name in [self.config.tables["network"].get("group")] if name]
        for name in named:
            if name not in groups:
                raise no_match("group", self.config.path, [name], self.given["cells"], groups)
        if options.keys() & {"gene_signal", "peak_signal"}:
            require(
                self.genes is not None, f"{self.config.path}: the signals in [compare] need genes"
            )
        if "peak_signal" in options:
            read_peak_signal(options["peak_signal"], self.record).at(cells.peaks)
        if "gene_signal" in options:
            labels = self.config.given("groupby", "obs")
            genes = read_genes(self.given["genes"], self.record)
            read_gene_signal(options["gene_signal"], genes, self.record, **labels)

    def _pseudobulk(self, genes: pd.DataFrame) -> dict[str, pd.Series]:
        given = self.given
        if not given.keys() & {"rna", "rna_layer", "expression"} and not has_rna(given["cells"]):
            return {}
        keys = ["cells", "groupby", "donor", "obs", "peaks", "layer", "rna", "rna_layer"]
        arguments: dict[str, Any] = {
            key: given.get(key) for key in [*keys, "expression", "columns", "expression_scale"]
        }
        min_cells = self.config.tables["network"].get("min_cells", 20)
        samples, _ = pseudobulk(
            Network(**arguments, min_cells=min_cells, genome="", genes="", motifs=""),
            self.known,
            self.record,
        )
        return {sample.name: sample.expression for sample in samples}

    def _sheet(self, source: Any) -> tuple[dict[str, pd.Series], set[str]]:
        require(self.genes is not None, f"{self.config.path}: a sample sheet needs genes")
        sheet = read_sample_sheet(source, self.record)
        for row in sheet:
            self._peaks(read_peak_calls(row.peaks, self.record)[0].frame(), row.peaks)
        groups = {row.group for row in sheet if row.group}
        for name in (row.name for row in sheet if not row.group):
            require(name not in groups, f"{source}: {name} has no group, but a group has its name")
            groups.add(name)
        scale = self.given.get("expression_scale")
        return sheet_expression(sheet, self.known, self.record, scale), groups

    def _queries(self) -> None:
        given = self.given
        for file in given.get("variants", {}).values():
            check, contigs = self.genome and BuildCheck(self.genome, str(file)), set()
            reader = {"chain": given.get("chain"), "p_column": given.get("p_column")}
            for batch in lifted_batches(file, self.record, **reader, contigs=self.contigs):
                contigs |= set(batch["chrom"].unique().to_pylist())
                if check:
                    check.add(batch)
                if "max_p" in self.config.tables["annotate"]:
                    require_p_values(batch, file)
            require_shared_contigs(file, sorted(contigs), "the peaks", self.contigs)
            if check:
                check.finish(self.record)
        for file in files_in([given.get("regions"), self.config.tables["enrich"].get("controls")]):
            regions = read_regions(file, self.record)
            require_shared_contigs(file, regions["chrom"], "the peaks", self.contigs)
        for file in given.get("targets", {}).values():
            self._require_genes(file, read_gene_list(file, self.record))

    def _side_files(self) -> None:
        given, tables = self.given, self.config.tables
        if "gene_sets" in given:
            members = read_gmt(given["gene_sets"]).values()
            self._require_genes(given["gene_sets"], [gene for each in members for gene in each])
        if "sizes" in given:
            sizes = read_sizes(given["sizes"], self.record)
            require_shared_contigs(given["sizes"], list(sizes), "the peaks", self.contigs)
        if "tfs" in tables["architecture"]:
            read_gene_list(tables["architecture"]["tfs"], self.record)
        if "controls" in tables["network"]:
            read_known_edges(tables["network"]["controls"], self.record)

    def _require_genes(self, source: object, names: list[str]) -> None:
        if self.genes is None:
            return
        if not self.genes["gene"].str.upper().isin({name.upper() for name in names}).any():
            raise no_match("gene", source, names, self.given["genes"], self.genes["gene"])
