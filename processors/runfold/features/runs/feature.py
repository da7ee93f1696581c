"""Its tables, its share of each event and its stage of a round."""

from runfold.features.feature import Feature
from runfold.features.runs.derivation import RunDerivation
from runfold.features.runs.fast_clocks import FAST_CLOCKS
from runfold.features.runs.from_events import read_run
from runfold.features.runs.streams import EARLIER_USES
from runfold.features.runs.table import RUNS

FEATURE = Feature((RUNS, EARLIER_USES, FAST_CLOCKS), read_run, lambda round_: RunDerivation(round_).run())
