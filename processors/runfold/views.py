"""The public models: what HTTP, `--json` and the client return."""

# ruff: noqa: F403
from runfold.engine.models import *
from runfold.features.checks.models import *
from runfold.features.columns.models import *
from runfold.features.comparison.models import *
from runfold.features.corrections.models import *
from runfold.features.datasets.models import *
from runfold.features.deployment.models import *
from runfold.features.doctor.models import *
from runfold.features.feed.models import *
from runfold.features.freshness.models import *
from runfold.features.history.models import *
from runfold.features.impact.models import *
from runfold.features.incidents.models import *
from runfold.features.inventories.models import *
from runfold.features.jobs.models import *
from runfold.features.journals.models import *
from runfold.features.lineage.models import *
from runfold.features.mutes.models import *
from runfold.features.overview.models import *
from runfold.features.runs.models import *
from runfold.features.schemas.models import *
from runfold.features.search.models import *
from runfold.features.why.models import *
from runfold.features.workflows.models import *
