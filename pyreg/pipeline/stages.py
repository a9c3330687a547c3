"""Which stages a study has, and what each is made from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyreg.annotation.annotate import explain
from pyreg.annotation.enrich import enrich
from pyreg.annotation.traits.traits import traits
from pyreg.core.errors import InputError, no_match, require_extra
from pyreg.core.record import Record
from pyreg.io.cells.read import has_rna, is_matrix
from pyreg.io.reference.gene_lists import read_gene_list, read_gmt
from pyreg.io.reference.genes import read_genes
from pyreg.io.samples.sheet import SampleFiles, read_sample_sheet
from pyreg.io.store.atomic import safe_file_name
from pyreg.io.store.records import read_record
from pyreg.links.analyse.compare import compare
from pyreg.links.fit.coaccess import coaccess
from pyreg.links.genes.link_genes import link_genes
from pyreg.motifs.tf_activity import tf_activity
from pyreg.networks.analyse.architecture import architecture
from pyreg.networks.consensus.combine import consensus
from pyreg.networks.contrast.contrast import contrast
from pyreg.networks.infer.network import network
from pyreg.networks.infer.panel import MIN_PANEL_SAMPLES
from pyreg.networks.infer.priors import priors
from pyreg.networks.infer.results import network_file
from pyreg.options.annotation import QUERY_KINDS
from pyreg.pipeline.config import Config, files_in

LINKS = "links.tsv.gz"
PEAK_GENES, TF_ACTIVITY, CONDITIONS = "peak_genes.tsv.gz", "tf_activity.h5ad", "conditions"
# All that the stages write lies under these names in the output folder.
OUTPUT_NAMES = (
    *(LINKS, "comparison", PEAK_GENES, TF_ACTIVITY, "contrast", CONDITIONS),
    *("traits", "priors", "networks", "groups"),
)

# In an order in which they can be done.
COMMANDS = (
    *("coaccess", "compare", "link-genes", "tf-activity", "contrast", "traits", "priors"),
    *("network", "consensus", "architecture", "annotate", "enrich", "report"),
)

_CELL_KEYS = ("cells", "groupby", "obs", "peaks", "layer")
_RNA_KEYS = ("rna", "rna_layer", "expression")


@dataclass(frozen=True)
class Stage:
    """A call of `function(**arguments, **outputs)`; Paths among the arguments are its inputs."""

    function: Any
    arguments: dict[str, Any]
    outputs: dict[str, Path]
    group: str = ""
    query: str = ""
    hidden_inputs: list[Any] = field(default_factory=list)  # such as those that a sheet lists
    why_not: Callable[[], str] = str  # asked when the earlier stages are done
    is_extra: bool = False  # not asked for, so skipped if it cannot use the study's inputs
    keeps_samples: bool = False  # its folder adds to the samples of earlier runs

    @property
    def command(self) -> str:
        return self.function.options.COMMAND


@dataclass(frozen=True)
class Skipped:
    command: str
    reason: str
    group: str = ""
    query: str = ""


Step = Stage | Skipped


def plan(config: Config, found: Callable[[Stage], Any]) -> Iterator[Step]:
    """The steps in order. `found` gives what the loading of an earlier one yielded."""
    links, cell_groups = config.output / LINKS, []
    if "cells" in config.inputs:
        arguments = _covariates(config) | config.tables["coaccess"]
        arguments |= config.given(*_CELL_KEYS, "seed")
        yield (fit := Stage(coaccess, arguments, {"output": links}))
        cell_groups = found(fit)
        named = [*config.tables["compare"].get("subsets", {}).values()]
        named += [[group] for group in [config.tables["network"].get("group")] if group]
        _require_all("group", config, (name for each in named for name in each), cell_groups)
        yield _comparison(config, links)
    else:
        yield from (Skipped(name, "the study has no cells") for name in ("coaccess", "compare"))
    yield from _contrast_steps(config)
    yield _traits(config)

    lacking = config.lacking("genome", "genes", "motifs")
    if lacking or not (config.given("samples", *_RNA_KEYS) or has_rna(config.inputs["cells"])):
        reason = f"the study has no {' or '.join(lacking or ['rna', 'expression'])}"
        later = ("network", "consensus", "architecture", "annotate", "enrich")
        yield from (Skipped(name, reason) for name in later)
        return
    *_, inference = steps = list(_network_steps(config, links))
    yield from steps
    assert isinstance(inference, Stage)
    groups = _replicates(config, found(inference))
    linked = cell_groups not in ([], ["all"]) and "group" not in config.tables["network"]
    if linked and not groups.keys() & set(cell_groups):
        sheet, cells = config.inputs["samples"], config.inputs["cells"]
        raise no_match("group", sheet, groups, cells, cell_groups)
    for sets in config.given("gene_sets").values():
        _require_genes(config, sets, [gene for each in read_gmt(sets).values() for gene in each])
    for group, samples in groups.items():
        yield from _group_steps(config, group, samples)
    if not config.given(*QUERY_KINDS):
        reason = "the study has no variants, regions or targets"
        yield from (Skipped(name, reason) for name in ("annotate", "enrich"))


def listed_files(sheet: Path | None) -> list[Path]:
    return files_in([[row.peaks, row.expression, row.reads] for row in _rows(sheet)])


def _rows(sheet: Path | None) -> list[SampleFiles]:
    return [] if sheet is None else read_sample_sheet(sheet, Record("run"))


def _require_all(what: str, config: Config, names: Iterable[str], known: list[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise no_match(what, config.path, unknown, "the study", known)


def _library(config: Config) -> list[str]:
    """`jaspar` names no file, and its motifs change with the package that holds them."""
    is_built_in = isinstance(config.inputs.get("motifs"), str)
    return [version(require_extra("pyjaspar", "jaspar").__name__)] if is_built_in else []


def _covariates(config: Config) -> dict[str, list[str]]:
    """Donors and conditions differ in many peaks at once, which would pass for links."""
    return {"covariates": list(config.given("donor", "condition").values())}


def _added(
    config: Config, function: Any, needs: list[str], name: str, arguments: dict[str, Any]
) -> Step:
    """A stage that the study does wherever it has what it `needs`, and that suits it."""
    declared = function.options
    if lacking := config.lacking(*needs):
        return Skipped(declared.COMMAND, f"the study has no {' or '.join(lacking)}")
    hidden = [*listed_files(arguments.get("samples")), *_library(config) * ("motifs" in arguments)]
    is_extra = not config.tables[function.__name__]
    outputs = {"output": config.output / name}
    return Stage(function, arguments, outputs, hidden_inputs=hidden, is_extra=is_extra)


def _contrast_steps(config: Config) -> Iterator[Step]:
    def for_cells(function: Any) -> dict[str, Any]:
        return config.given(*function.options.DECLARED.keys() - {"samples"})

    tables, species = config.tables, ["genome", "motifs"]
    pairing = for_cells(link_genes) | _covariates(config) | tables["link_genes"]
    yield _added(config, link_genes, ["cells", "genes"], PEAK_GENES, pairing)
    scoring = for_cells(tf_activity) | tables["tf_activity"]
    yield _added(config, tf_activity, ["cells", *species], TF_ACTIVITY, scoring)

    between = tables["contrast"]
    if "condition" in config.inputs:
        within = {"groupby": config.inputs["condition"], "within": config.inputs.get("groupby")}
        step = _added(config, contrast, species, CONDITIONS, for_cells(contrast) | between | within)
        step = replace(step, query=CONDITIONS)
        yield replace(step, is_extra=False) if isinstance(step, Stage) else step
        between = {key: value for key, value in between.items() if key != "reference"}
    needs, given = ["cells", "groupby"], for_cells(contrast)
    if "samples" in config.inputs:
        needs = ["samples"]
        given = config.given("samples", *species, "motif_tfs", "genes", "expression_scale")
    yield _added(config, contrast, [*needs, *species], "contrast", given | between)


def _traits(config: Config) -> Step:
    is_bulk = "samples" in config.inputs
    arguments = config.given(*(("samples", "expression_scale") if is_bulk else _CELL_KEYS))
    arguments |= config.given("variants", "genes", "genome", "chain", "seed")
    arguments |= config.given("p_column", "pip_column", "variant_columns")
    if not is_bulk and "genes" in config.inputs:
        arguments |= config.given(*_RNA_KEYS, "columns", "expression_scale")
    needs = ["variants", *([] if is_bulk else ["groupby"])]
    return _added(config, traits, needs, "traits", arguments | config.tables["traits"])


def _comparison(config: Config, links: Path) -> Step:
    if "groupby" not in config.inputs:
        return Skipped("compare", "the cells have no groupby, so there is one group")
    arguments = {"links": links} | config.given("seed") | config.tables["compare"]
    if "genes" in config.inputs:
        # Triplets do not list their peaks, and .raw has its own.
        if is_matrix(config.inputs["cells"]) and config.inputs.get("layer") != "raw":
            arguments["peaks"] = config.inputs["cells"]
        arguments |= config.given("peaks", "genes", "gene_sets")
        if not config.lacking("genome", "motifs"):
            arguments |= config.given("genome", "motifs")
        if "gene_signal" in arguments:
            arguments |= config.given("groupby", "obs")

    def why_not() -> str:
        is_empty = not any(read_record(links)["checks"]["links_per_group"].values())
        return "no links were found" * is_empty

    outputs = {"output": config.output / "comparison"}
    return Stage(compare, arguments, outputs, hidden_inputs=_library(config), why_not=why_not)


def _network_steps(config: Config, links: Path) -> Iterator[Step]:
    given, options = config.inputs, config.tables["network"]
    arguments = config.given("genome", "genes", "motifs", "motif_tfs", "priors") | options
    arguments |= config.given("expression_scale", "seed")
    sheet = _rows(given.get("samples"))
    is_panel = len(sheet) >= MIN_PANEL_SAMPLES and len({r.group or r.name for r in sheet}) > 1
    panel = given.get("panel", given["samples"] if is_panel else None)
    if panel is not None and "priors" not in given:
        arguments["priors"] = config.output / "priors"
        learning = {"samples": panel} | config.given("genes", "expression_scale")
        learning |= {key: options[key] for key in options.keys() & {"reach"}}
        outputs = {"output": arguments["priors"]}
        yield Stage(priors, learning, outputs, hidden_inputs=listed_files(panel))
    elif sheet and "priors" not in given:
        yield Skipped("priors", "there is no panel, and the sheet has too few samples or groups")

    from_cells = config.given(*_CELL_KEYS, *_RNA_KEYS, "donor", "columns")
    arguments |= config.given("samples") or from_cells
    if "cells" in given:
        arguments["links"] = links
    hidden = [*listed_files(given.get("samples")), *_library(config)]
    outputs = {"output": config.output / "networks"}
    yield Stage(network, arguments, outputs, hidden_inputs=hidden, keeps_samples=True)


def _replicates(config: Config, samples: dict[str, str | None]) -> dict[str, list[str]]:
    """Each group's samples. Only a shared group says that samples are replicates."""
    _require_all("sample", config, config.tables["consensus"].get("weights", {}), list(samples))
    groups: dict[str, list[str]] = {}
    for sample, group in samples.items():
        if not group and sample in samples.values():
            cause = f"{sample} has no group, but a group has its name"
            raise InputError(cause, config.inputs["samples"])
        groups.setdefault(group or sample, []).append(sample)
    return groups


def _group_steps(config: Config, group: str, samples: list[str]) -> Iterator[Step]:
    folder = config.output / "groups" / safe_file_name(group)
    own, *others = (config.output / "networks" / network_file(sample) for sample in samples)
    if others:
        options = config.tables["consensus"]
        weights = [options.get("weights", {}).get(sample, 1) for sample in samples]
        arguments = options | {"networks": [own, *others], "weights": weights}
        yield Stage(consensus, arguments, {"output": (own := folder / "consensus.txt")}, group)
    else:
        yield Skipped("consensus", "it has one sample, whose network is used as it is", group)
    arguments = {"network": own} | config.given("seed", "gene_sets") | config.tables["architecture"]
    yield Stage(architecture, arguments, {"output": folder / "architecture"}, group)

    for kind in QUERY_KINDS:
        for name, file in config.inputs.get(kind, {}).items():
            place = folder / "queries" / safe_file_name(name)
            files = {"output": "edges", "query_summary": "queries", "element_summary": "elements"}
            query = {kind: file}
            annotating = {"network": own, "min_z": config.tables["annotate"].get("min_z")}
            enriching = {"elements": own, "sizes": config.inputs["genome"]}
            enriching |= config.tables["enrich"]
            if kind == "variants":
                query |= config.given("chain", "p_column", "variant_columns")
                files |= {"effects": "effects", "gene_summary": "genes"}
                annotating |= {"elements": config.output / "networks", "group": samples}
                annotating |= _for_effects(config, samples) | config.given("pip_column")
            else:
                enriching.pop("thresholds", None)
            outputs = {keyword: place / f"{file}.tsv" for keyword, file in files.items()}
            yield Stage(explain, annotating | query, outputs, group, name, _library(config))
            if kind == "targets":
                _require_genes(config, file, read_gene_list(file, Record("run")))
            else:
                arguments = enriching | query | config.given("seed", "sizes")
                yield Stage(enrich, arguments, {"output": place / "enrichment.tsv"}, group, name)


def _for_effects(config: Config, samples: list[str]) -> dict[str, Any]:
    """The TFs are those that a group's samples express on average."""
    arguments = config.tables["annotate"] | config.given("genome", "motifs", "motif_tfs")
    arguments["expression"] = config.output / "networks/sample_expression.tsv.gz"
    if "p_value" in config.tables["network"]:
        arguments["motif_p_value"] = config.tables["network"]["p_value"]
    return arguments | {"sample": samples, "expression_scale": "linear"}


def _require_genes(config: Config, source: Path, names: list[str]) -> None:
    """A stage would see this only in the network, which is long in coming."""
    genes = read_genes(config.inputs["genes"], Record("run"))
    if (genes.find(names) < 0).all():
        raise no_match("gene", source, names, config.inputs["genes"], genes.names)
