"""Search results."""

from typing import Literal

from runfold.engine.models import View


class Match(View):
    type: Literal["workflow", "job", "dataset", "run"]
    namespace: str
    name: str
    run_id: str | None = None
