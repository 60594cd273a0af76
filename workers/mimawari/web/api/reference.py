"""The API's routes, and their reference: as OpenAPI, and as a page. Neither needs a key."""

from functools import cache
from typing import Any

from fastapi import APIRouter, Response

from mimawari.web.api import check, comments, discovery, events, openai, perspective, reports, sections, spec
from mimawari.web.api.errors import json
from mimawari.web.console.visit import Anyone

ROUTERS = [module.router for module in (check, events, comments, sections, reports, perspective, discovery, openai)]
router = APIRouter()


@cache
def document() -> dict[str, Any]:
    return spec.document(ROUTERS)


@router.get("/openapi.json")
async def as_json() -> Response:
    return json(document())


@router.get("/docs")
async def as_page(visitor: Anyone) -> Response:
    return visitor.page("reference", spec=document())
