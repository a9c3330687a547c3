"""Numbers that every layer must agree on."""

# The longest known chromosomes are near 2**33; the bits above this number the contig.
MAX_COORDINATE = 2**38 - 1

# The false discovery rate up to which a link, or any other tested thing, is confident.
CONFIDENT_Q = 0.1

# The probability from which an element counts as a gene's; the docs give its precision and recall.
LIKELY = 0.25

# One fragment can reach into two peaks whose facing edges are less than this far apart. In 10x's
# PBMCs, 1 fragment in 10,000 is longer.
LONGEST_FRAGMENT = 2_000

# The fewest samples whose covariation says anything.
MIN_PANEL_SAMPLES = 5
