"""Its tables, its share of each event and its stage of a round."""

from runfold.features.feature import Feature
from runfold.features.jobs.derivation import derive_jobs
from runfold.features.jobs.facts import DECLARATIONS, JOB_FACTS
from runfold.features.jobs.from_events import read_job

FEATURE = Feature((JOB_FACTS, DECLARATIONS), read_job, derive_jobs)
