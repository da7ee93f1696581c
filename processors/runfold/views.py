"""The public models: what HTTP, `--json` and the client return."""

# ruff: noqa: F403
from runfold.engine.models import *
from runfold.queries.checks.models import *
from runfold.queries.columns.models import *
from runfold.queries.comparison.models import *
from runfold.queries.corrections.models import *
from runfold.queries.datasets.models import *
from runfold.queries.deployment.models import *
from runfold.queries.doctor.models import *
from runfold.queries.feed.models import *
from runfold.queries.freshness.models import *
from runfold.queries.history.models import *
from runfold.queries.impact.models import *
from runfold.queries.incidents.models import *
from runfold.queries.inventories.models import *
from runfold.queries.jobs.models import *
from runfold.queries.journals.models import *
from runfold.queries.lineage.models import *
from runfold.queries.mutes.models import *
from runfold.queries.overview.models import *
from runfold.queries.runs.models import *
from runfold.queries.schemas.models import *
from runfold.queries.search.models import *
from runfold.queries.why.models import *
from runfold.queries.workflows.models import *
from runfold.stages.datasets.schema_models import *
