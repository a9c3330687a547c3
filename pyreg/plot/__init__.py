"""Figures of the results.

Each function takes results as paths or as they were returned, and gives a matplotlib Figure that
pyplot does not track. With `output`, it also saves it as PNG, SVG or PDF. A plot of one panel
draws into `ax` if that is given, and then gives the figure that holds it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyreg.plot.architecture import modules as modules
    from pyreg.plot.architecture import tiers as tiers
    from pyreg.plot.comparison import features as features
    from pyreg.plot.comparison import groups as groups
    from pyreg.plot.curves import enrichment as enrichment
    from pyreg.plot.findings import contrast as contrast
    from pyreg.plot.findings import regulators as regulators
    from pyreg.plot.findings import traits as traits
    from pyreg.plot.locus_view import locus as locus
    from pyreg.plot.motif_logos import logos as logos
    from pyreg.plot.regulon_view import regulon as regulon
    from pyreg.plot.style import figure_bytes as figure_bytes
    from pyreg.plot.style import save as save
    from pyreg.plot.variant_graph import variants as variants

# Imported on first use, so that a locus does not wait for SciPy.
_MODULES = {
    "contrast": "findings",
    "enrichment": "curves",
    "features": "comparison",
    "figure_bytes": "style",
    "groups": "comparison",
    "locus": "locus_view",
    "logos": "motif_logos",
    "modules": "architecture",
    "regulators": "findings",
    "regulon": "regulon_view",
    "save": "style",
    "tiers": "architecture",
    "traits": "findings",
    "variants": "variant_graph",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pyreg.plot' has no attribute {name!r}")
    return getattr(import_module(f"pyreg.plot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
