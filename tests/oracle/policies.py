"""The policies that generated histories are judged by, and what they mean."""

import tomllib
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

# Histories end before this. Paris moves its clocks that night.
AT = datetime(2026, 3, 29, 12, tzinfo=UTC)

POLICIES = """\
[[dataset]]
name = "habit"
max_age = "usual"

[[dataset]]
namespace = "*-lake"
tag = "tier:*"
owners = ["stewards"]

[[dataset]]
tag = "gold"
ready_by = "0 6 * * *"

[[dataset]]
namespace = "*-warehouse"
owner = "ann"
ready_by = "@daily"
lead = "2h"

[[job]]
tag = "chores"
upkeep = true
every_period = true

[[job]]
owner = "bo"
silent_after = "7h"
max_duration = "5h"

[[job]]
tag = "tier:1"
owners = ["platform"]
cron = "0 3 * * *"

[[dataset]]
namespace = "*-lake"
name = "t1"
max_age = "12h"
min_rows = 2

[[dataset]]
namespace = "*-lake"
name = "t*"
max_age = "6h"
levels = [
  { after = "0s", level = "info", message = "Slightly delayed" },
  { after = "6h", level = "warning" },
  { after = "16h", level = "critical", message = "Dashboards are out of date" },
]

[[dataset]]
namespace = "s3://*"
name = "daily/*"
cron = "0 6 * * *"
timezone = "Europe/Paris"
levels = [{ after = "1h", level = "warning" }, { after = "24h", level = "critical" }]

[[dataset]]
namespace = "*-warehouse"
name = "*"
max_age = "18h"

[[job]]
namespace = "*-jobs"
name = "*vacuum"
upkeep = true

[[job]]
namespace = "*"
name = "*loader*"
upkeep = false

[[job]]
namespace = "*"
name = "ledger*"
every_period = true

[[job]]
namespace = "*-airflow"
name = "*"
silent_after = "12h"

[[job]]
namespace = "*-jobs"
name = "j1*"
silent_after = "300m"
max_duration = "8h"

[[job]]
namespace = "*-jobs"
name = "nightly*"
cron = "0 9 * * *"
timezone = "Europe/Paris"
grace = "2h"
silent_after = "6h"

[[job]]
namespace = "*-jobs"
name = "declared"
cron = "30 0 * * *"

[[job]]
namespace = "*-airflow"
name = "callee*"
cron = "0 6 * * *"
max_duration = "3h"
"""

JOINS = """
[[same]]
job = { name = "*@2026*" }
as = { name = "*" }

[[same]]
dataset = { namespace = "*-replica" }
as = { namespace = "*-lake" }

[[same]]
dataset = { namespace = "*-lake", name = "ro.*" }
as = { name = "*" }
"""
POLICIES += JOINS
RULES = tomllib.loads(POLICIES)
LEVELS = ["info", "warning", "critical"]


def duration(text):
    return timedelta(seconds=int(text[:-1]) * {"s": 1, "m": 60, "h": 3600}[text[-1]])


def fits(rule, name):
    return fnmatchcase(name[0], rule.get("namespace", "*")) and fnmatchcase(name[1], rule.get("name", "*"))
