"""Query parameters that several routes share."""

from datetime import datetime
from typing import Annotated

from fastapi import Query

from runfold.queries.context import LARGEST_PAGE

Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE, description="The most items in the page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
Depth = Annotated[int, Query(ge=0, description="In job hops.")]
At = Annotated[datetime | None, Query(description="Judge `late` and `silent` as at this time.")]
