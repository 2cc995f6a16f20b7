"""FastAPI on uvicorn, pydantic and pyversity. Its arguments are a host, a port and a task."""

import sys

import uvicorn
from fastapi import FastAPI, Request, Response

from benchmarks.peers.options import Task
from benchmarks.peers.reranking import Reranker


def application(task: Task) -> FastAPI:
    reranker = Reranker(task)

    # Raw bytes, since FastAPI would parse a declared body with the standard library's `json`.
    # And `async`, since it would hand a plain function to a thread.
    async def rerank(request: Request) -> Response:
        return Response(reranker(await request.body()), media_type="application/json")

    async def ready() -> Response:
        return Response()

    app = FastAPI()
    app.post("/rerank")(rerank)
    app.get("/readyz")(ready)
    return app


if __name__ == "__main__":
    host, port, task = sys.argv[1:]
    app = application(Task.model_validate_json(task))
    uvicorn.run(app, host=host, port=int(port), loop="uvloop", http="httptools", access_log=False)
