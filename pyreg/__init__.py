"""Gene regulatory networks from chromatin accessibility.

Names are imported on first use, so that `import pyreg` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pyreg.core.errors import ConvergenceError, InputError, LimitError, PyregError
from pyreg.core.version import VERSION

if TYPE_CHECKING:
    from pyreg.annotation.annotate import annotate as annotate
    from pyreg.annotation.annotate import explain as explain
    from pyreg.annotation.enrich import enrich as enrich
    from pyreg.annotation.traits.traits import traits as traits
    from pyreg.io.links.read import read_links as read_links
    from pyreg.io.reference.gene_lists import read_gmt as read_gmt
    from pyreg.io.reference.motifs import read_motifs as read_motifs
    from pyreg.io.store.network_folder import read_network as read_network
    from pyreg.io.store.records import read_record as read_record
    from pyreg.links.analyse.ccans import ccans as ccans
    from pyreg.links.analyse.compare import compare as compare
    from pyreg.links.fit.coaccess import coaccess as coaccess
    from pyreg.links.fit.solver import joint_graphical_lasso as joint_graphical_lasso
    from pyreg.links.genes.gene_activity import gene_activity as gene_activity
    from pyreg.links.genes.link_genes import link_genes as link_genes
    from pyreg.model.gene_sets import gene_set_enrichment as gene_set_enrichment
    from pyreg.motifs.binding_table import binding as binding
    from pyreg.motifs.scan import motif_scores as motif_scores
    from pyreg.motifs.scan import scan as scan
    from pyreg.motifs.tf_activity import tf_activity as tf_activity
    from pyreg.networks.analyse.architecture import architecture as architecture
    from pyreg.networks.analyse.evaluate import evaluate as evaluate
    from pyreg.networks.consensus.combine import consensus as consensus
    from pyreg.networks.contrast.contrast import contrast as contrast
    from pyreg.networks.infer.elements import elements as elements
    from pyreg.networks.infer.network import network as network
    from pyreg.networks.infer.priors import priors as priors
    from pyreg.pipeline.attach import attach as attach
    from pyreg.pipeline.demo import demo as demo
    from pyreg.pipeline.export import export as export
    from pyreg.pipeline.report.page import report as report
    from pyreg.pipeline.run import run as run

__version__ = VERSION

_MODULES = {
    "annotate": "annotation.annotate",
    "architecture": "networks.analyse.architecture",
    "attach": "pipeline.attach",
    "binding": "motifs.binding_table",
    "ccans": "links.analyse.ccans",
    "coaccess": "links.fit.coaccess",
    "compare": "links.analyse.compare",
    "consensus": "networks.consensus.combine",
    "contrast": "networks.contrast.contrast",
    "demo": "pipeline.demo",
    "elements": "networks.infer.elements",
    "enrich": "annotation.enrich",
    "evaluate": "networks.analyse.evaluate",
    "explain": "annotation.annotate",
    "export": "pipeline.export",
    "gene_activity": "links.genes.gene_activity",
    "gene_set_enrichment": "model.gene_sets",
    "joint_graphical_lasso": "links.fit.solver",
    "link_genes": "links.genes.link_genes",
    "motif_scores": "motifs.scan",
    "network": "networks.infer.network",
    "priors": "networks.infer.priors",
    "read_gmt": "io.reference.gene_lists",
    "read_links": "io.links.read",
    "read_motifs": "io.reference.motifs",
    "read_network": "io.store.network_folder",
    "read_record": "io.store.records",
    "report": "pipeline.report.page",
    "run": "pipeline.run",
    "scan": "motifs.scan",
    "tf_activity": "motifs.tf_activity",
    "traits": "annotation.traits.traits",
}
__all__ = ["ConvergenceError", "InputError", "LimitError", "PyregError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("pyreg.plot")
    if name not in _MODULES:
        raise AttributeError(f"module 'pyreg' has no attribute {name!r}")
    return getattr(import_module(f"pyreg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "plot"])
