"""The discovery document, from which Google's client libraries build themselves."""

from functools import cache
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response

from mimawari.web.api import perspective_types as types
from mimawari.web.api.errors import json
from mimawari.web.station import station_of

router = APIRouter(include_in_schema=False)

_METHODS = {
    "analyze": (types.AnalyzeCommentRequest, types.AnalyzeCommentResponse),
    "suggestscore": (types.SuggestCommentScoreRequest, types.SuggestCommentScoreResponse),
}
_FORMATS = {"number": "float", "integer": "int32"}


@router.get("/$discovery/rest")
async def describe(request: Request, version: Literal["v1alpha1"] = "v1alpha1") -> Response:
    root = (station_of(request).settings.public_url or str(request.base_url)).rstrip("/") + "/"
    return json(_document() | {"rootUrl": root, "baseUrl": root})


@cache
def _document() -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components([e for pair in _METHODS.values() for e in pair], ref_template="{name}")
    methods = {
        name: {"id": f"commentanalyzer.comments.{name}", "httpMethod": "POST", "parameters": {}, "parameterOrder": []}
        | dict.fromkeys(["path", "flatPath"], f"v1alpha1/comments:{name}")
        | {"request": {"$ref": asked.__name__}, "response": {"$ref": answer.__name__}}
        for name, (asked, answer) in _METHODS.items()
    }
    query = {"type": "string", "location": "query"}
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "title": "Mimawari, as the Perspective Comment Analyzer API",
        "protocol": "rest",
        "servicePath": "",
        "basePath": "",
        "parameters": {"key": query, "alt": query | {"default": "json", "enum": ["json"]}},
        "schemas": {name: {"id": name} | _plain(schema) for name, schema in schemas.items()},
        "resources": {"comments": {"methods": methods}},
    }


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema in discovery's dialect, which has no unions."""
    schema = next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)
    plain = {name: schema[name] for name in ("$ref", "type", "enum", "description") if name in schema}
    plain |= {name: _plain(schema[name]) for name in ("items", "additionalProperties") if name in schema}
    if "properties" in schema:
        plain["properties"] = {name: _plain(each) for name, each in schema["properties"].items()}
    if "enum" in schema:
        plain["type"] = "string"
    return plain | ({"format": _FORMATS[plain["type"]]} if plain.get("type") in _FORMATS else {})
