"""Every format that was released before the present one."""

from runfold.maintenance.migrations.format_1 import FORMAT_1
from runfold.maintenance.migrations.format_2 import FORMAT_2
from runfold.maintenance.migrations.steps import FormerFormat

FORMER_FORMATS: dict[int, FormerFormat] = {1: FORMAT_1, 2: FORMAT_2}
