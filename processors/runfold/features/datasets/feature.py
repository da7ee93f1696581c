"""Its tables, its share of each event and its stage of a round."""

from runfold.features.datasets.aliases import derive_aliases
from runfold.features.datasets.facts import DATASET_FACTS, PARTITION_FACTS
from runfold.features.datasets.uses import read_datasets
from runfold.features.feature import Feature

FEATURE = Feature((DATASET_FACTS, PARTITION_FACTS), read_datasets, derive_aliases)
