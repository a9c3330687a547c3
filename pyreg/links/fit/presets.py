"""The three ways of scoring links."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """What differs between the default model, JRIM and Cicero.

    Attributes:
        most_shared_cells: How many cells two metacells may share; None where single cells are
            the observations.
        joint: Whether groups are fitted together and scored by partial correlation, as in JRIM,
            or alone and scored by the fitted correlation, as in Cicero.
        logarithm: Whether metacells sum binary values and take log1p, or sum counts as given.
        densest: The largest share of non-zero pairs that calibration allows.
    """

    most_shared_cells: int | None
    joint: bool
    logarithm: bool
    densest: float
    calibration_windows: int

    @property
    def on_metacells(self) -> bool:
        return self.most_shared_cells is not None


METACELL_SIZE = 50

PRESETS = {
    "default": Preset(None, joint=True, logarithm=False, densest=0.1, calibration_windows=50),
    "jrim": Preset(40, joint=True, logarithm=True, densest=0.1, calibration_windows=50),
    "cicero": Preset(44, joint=False, logarithm=False, densest=0.8, calibration_windows=100),
}
