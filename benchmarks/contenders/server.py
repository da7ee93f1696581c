"""`runfold serve` itself, with one more route beside those for events, which only reads the body."""

import runpy
import sys

from fastapi import Request, Response

from runfold.interfaces.http import event_routes


async def bare(request: Request) -> Response:
    await request.body()
    return Response()


if __name__ == "__main__":
    event_routes.router.add_api_route("/bare", bare, methods=["POST"])
    sys.argv[1:1] = ["serve"]
    runpy.run_module("runfold", run_name="__main__")
