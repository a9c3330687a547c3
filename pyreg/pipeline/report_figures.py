"""The report's figures, within a budget of bytes."""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO

from matplotlib.figure import Figure
from PIL import Image

from pyreg import plot
from pyreg.core.errors import InputError
from pyreg.core.parallel import progress
from pyreg.pipeline.stored_results import Results

FIGURE_BUDGET_BYTES = 12_000_000
_DPI = 110

Drawing = tuple[str, str, Callable[[], Figure]]
Picture = tuple[str, str]  # a caption, and a PNG in base64


def draw_figures(results: Results) -> tuple[dict[str, list[Picture]], list[tuple[str, str]]]:
    """Pictures by heading, and the figures that could not be drawn, each with the reason."""
    pictures: dict[str, list[Picture]] = {}
    undrawn, used = [], 0
    for heading, caption, draw in progress("Figures", iterable=list(_drawings(results))):
        try:
            if used > FIGURE_BUDGET_BYTES:
                raise InputError("the page is full; `pyreg plot` draws it")
            png = _embedded(draw())
        except InputError as error:
            undrawn.append((f"{heading}: {caption}", str(error)))
            continue
        used += len(png)
        pictures.setdefault(heading, []).append((caption, png))
    return pictures, undrawn


def _embedded(figure: Figure) -> str:
    """With a palette, the figures of an atlas's groups fit in the budget."""
    image, packed = Image.open(BytesIO(plot.figure_bytes(figure, "png", _DPI))), BytesIO()
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "png")
    return base64.b64encode(packed.getvalue()).decode()


def _drawings(results: Results) -> Iterator[Drawing]:
    genes, motifs = results.reference("genes"), results.reference("motifs")
    for links in results.of("coaccess"):
        yield "Links", "Around a confident link", partial(plot.locus, links.path, genes=genes)
    for comparison in results.of("compare"):
        yield "Links", "How the groups relate", partial(plot.groups, comparison.path)
        yield "Links", "Links by genomic feature", partial(plot.features, comparison.path)
    for each in results.of("architecture"):
        yield each.group, "TF tiers", partial(plot.tiers, each.path)
        if network := results.network_of(each):
            yield each.group, "TF modules", partial(plot.modules, network, each.path)
    for each in results.of("annotate"):
        about = f" ({each.query})" if each.query else ""
        yield each.group, f"Elements, TFs and genes{about}", partial(plot.variants, each.path)
        beside = [each.path.with_name("effects.tsv")] if each.query else []
        stem, _, suffix = each.path.name.partition(".")
        for effects in [*beside, each.path.with_name(f"{stem}.effects.{suffix}")]:
            if motifs and effects.exists():
                yield each.group, f"Changed motifs{about}", partial(plot.logos, effects, motifs)
    for each in results.of("enrich"):
        about = f" ({each.query})" if each.query else ""
        yield each.group, f"Enrichment in elements{about}", partial(plot.enrichment, each.path)
