"""The three ways of scoring links."""

from dataclasses import dataclass

# For draws that only spread work evenly over the data, and should not make two runs differ.
FIXED_SEED = 0


@dataclass(frozen=True)
class Preset:
    """What differs between the default model, JRIM and Cicero."""

    most_shared_cells: int | None  # by two metacells; None where single cells are the observations
    joint: bool  # together, by partial correlation (JRIM), or alone, by fitted correlation (Cicero)
    logarithm: bool  # whether metacells sum binary values and take log1p, or sum counts as given
    densest: float  # the largest share of non-zero pairs that calibration allows
    calibration_windows: int

    @property
    def on_metacells(self) -> bool:
        return self.most_shared_cells is not None

    @property
    def sums_counts(self) -> bool:
        """The others ask only whether a value is above zero."""
        return self.on_metacells and not self.logarithm


PRESETS = {
    "default": Preset(None, joint=True, logarithm=False, densest=0.1, calibration_windows=50),
    "jrim": Preset(40, joint=True, logarithm=True, densest=0.1, calibration_windows=50),
    "cicero": Preset(44, joint=False, logarithm=False, densest=0.8, calibration_windows=100),
}
