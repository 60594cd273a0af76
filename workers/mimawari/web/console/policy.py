"""A site's policy: edit, back-test, publish and roll back."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Response
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.scores import SCORE_NAMES
from mimawari.patrol import backtest
from mimawari.policy.clauses import USUAL
from mimawari.policy.site import DEFAULT_POLICY, MAX_VERSION
from mimawari.policy.statement import HOW_TO_APPEAL
from mimawari.store import history, policies
from mimawari.web.console import policy_form
from mimawari.web.console.visit import Lead, Visit, see

router = APIRouter(prefix="/policy")
_VERSIONS_SHOWN = 20


@router.get("")
async def edit(visit: Lead, draft: str = "") -> Response:
    if not draft:
        return await _editor(visit)
    tried = await backtest.draft(visit.database, visit.site, draft)
    return await _editor(visit, policy_form.fields(tried.policy) | {"base": tried.base.name})


@router.post("/draft")
async def begin(visit: Lead) -> Response:
    form = {name: str(value) for name, value in (await visit.request.form()).items()}
    try:
        name = await backtest.begin(
            visit.database, visit.site, visit.staff.name, form.get("base", ""), policy_form.read(form)
        )
    except Rebuff as rebuff:
        return await _editor(visit, form, rebuff)
    return see("/policy/draft", site=visit.site, id=name)


@router.get("/draft")
async def findings(visit: Lead, id: str) -> Response:
    tried = await backtest.draft(visit.database, visit.site, id)
    keys = [(visit.site, name) for shift in tried.findings.shifts for name in shift.examples]
    async with visit.database.reading() as connection:
        examples = {
            key[1]: each for key, each in (await history.current(connection, keys)).items() if not each.case.deleted
        }
    return visit.page(
        "backtest", draft=tried, examples=examples, changes=policy_form.differences(tried.base, tried.policy)
    )


@router.post("/publish")
async def publish(visit: Lead, id: Annotated[str, Form()]) -> Response:
    await backtest.publish(visit.database, visit.site, id, visit.staff.name)
    return see("/policy", site=visit.site)


@router.post("/rollback")
async def roll_back(
    visit: Lead, base: Annotated[str, Form()], version: Annotated[int | None, Form(ge=0, le=MAX_VERSION)] = None
) -> Response:
    """To the default policy, where no version is named."""

    async def work(connection: AsyncConnection) -> None:
        earlier = DEFAULT_POLICY if version is None else await policies.version(connection, visit.site, version)
        if not earlier:
            raise HTTPException(404)
        await policies.publish(connection, visit.site, earlier, base, "rollback", visit.staff.name)

    await visit.database.transact(work)
    return see("/policy", site=visit.site)


async def _editor(visit: Visit, form: Mapping[str, str] | None = None, rebuff: Rebuff | None = None) -> Response:
    rows = await policies.versions(visit.database, visit.site, _VERSIONS_SHOWN + 1)
    known = [*(policies.decode(row.body) for row in rows), DEFAULT_POLICY]
    versions = [
        (row, known[n], policy_form.differences(known[n + 1], known[n])) for n, row in enumerate(rows[:_VERSIONS_SHOWN])
    ]
    return visit.page(
        "policy",
        400 if rebuff else 200,
        live=known[0],
        form=form or policy_form.fields(known[0]) | {"base": known[0].name},
        rebuff=rebuff,
        versions=versions,
        model=await backtest.newest_model(visit.database, visit.site),
        scores=SCORE_NAMES,
        usual=USUAL,
        usual_appeal=HOW_TO_APPEAL,
    )
