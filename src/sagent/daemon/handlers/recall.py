"""Opening ids and searching, as the Router can."""

from sagent.daemon.call import Call
from sagent.errors import SagentError
from sagent.protocol import Json
from sagent.recall import opening
from sagent.recall.search import search as find
from sagent.recall.sight import OWNERS
from sagent.recall.stubs import Stub


async def show(call: Call, id: str, page: int = 1) -> Json:
    opened = opening.recall(call.store, id, page, OWNERS)
    paging = {"text": opened.text, "page": opened.page, "pages": opened.pages, "route": opened.route or None}
    return _view(opened.stub) | paging | {"links": [_view(link) for link in opened.links], "shown": str(opened)}


async def search(call: Call, query: str, limit: int = 10) -> list[Json]:
    if not query.strip():
        raise SagentError("There is nothing to search for.", "Give some words.")
    hits = await find(call.store, query, OWNERS, limit)
    return [_view(hit.stub) | {"text": hit.text, "page": hit.page, "shown": str(hit)} for hit in hits]


def _view(stub: Stub) -> Json:
    return {"id": stub.id, "about": stub.about, "summary": stub.text}
