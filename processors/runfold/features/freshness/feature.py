"""Its tables, its share of each event and its stage of a round."""

from runfold.features.feature import Feature
from runfold.features.freshness.derivation import FreshnessDerivation

FEATURE = Feature(derive=lambda round_: FreshnessDerivation(round_).run())
