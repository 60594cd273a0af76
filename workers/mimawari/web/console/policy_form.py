"""A policy as the fields of a form, and back."""

import difflib
import unicodedata
from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict

from mimawari.errors import Rebuff
from mimawari.events.scores import SCORE_NAMES
from mimawari.policy.clauses import USUAL
from mimawari.policy.site import Policy
from mimawari.web.words import REASONS

_LISTS = ("block_phrases", "allow_phrases", "exempt_authors")
_RATES = {"audit_rate": ("抜き取り監査", "Audit sample"), "second_review_rate": ("再レビュー", "Second review")}
_SWITCHES = ("contact_details", "self_harm", "link_flood")
_LEARNING_SWITCHES = ("retrain", "promote")
_LEARNING_COUNTS = {
    "new_verdicts": (("再学習までの判定数", "Verdicts between retrainings"), 1_000_000),
    "daily_questions": (("1 日の質問数", "Questions a day"), 10_000),
}
_LEVELS, _LANGUAGES = ("review", "hide"), ("ja", "en")


def lines(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))


def fields(policy: Policy) -> dict[str, str]:
    values = {name: "\n".join(map(str, getattr(policy, name))) for name in _LISTS}
    values |= {name: f"{getattr(policy, name) * 100:.10g}" for name in _RATES}
    values |= {name: "on" for name in _SWITCHES if getattr(policy.rules, name)}
    values |= {
        "max_links": str(policy.rules.max_links),
        "watch_only": "on" * policy.watch_only,
        "close_flames": "on" * policy.close_flames,
    }
    values |= {name: "on" for name in _LEARNING_SWITCHES if getattr(policy.learning, name)}
    values |= {name: str(getattr(policy.learning, name)) for name in _LEARNING_COUNTS}
    for name, override in policy.thresholds.items():
        values |= {f"{level}_{name}": str(at) for level, at in asdict(override).items() if at is not None}
    for reason, wordings in policy.clauses.items():
        values |= {f"clause_{reason}_{language}": text for language, text in wordings.items()}
    return values | {f"appeal_{language}": text for language, text in policy.how_to_appeal.items()}


def read(form: Mapping[str, str]) -> Policy:
    """Its version is given when it is published."""
    thresholds = {}
    for name in SCORE_NAMES:
        typed = {level: _plain(form.get(f"{level}_{name}", "")) for level in _LEVELS}
        given = {
            level: "never" if e in ("never", "なし") else _number(e, REASONS[name], 1)
            for level, e in typed.items()
            if e
        }
        if (
            len(numbers := [each for each in given.values() if isinstance(each, float)]) == 2
            and numbers[0] > numbers[1]
        ):
            ja, en = REASONS[name]
            raise Rebuff(
                f"{ja}: 確認のしきい値は非表示以下にしてください。",
                f"{en}: the review threshold is above the one to hide.",
            )
        if given:
            thresholds[name] = given
    clauses = {reason: given_texts for reason in USUAL if (given_texts := _wordings(form, f"clause_{reason}"))}
    rules = {name: name in form for name in _SWITCHES} | {
        "max_links": int(_number(form.get("max_links", ""), REASONS["link_flood"], 10_000))
    }
    document: dict[str, object] = {name: lines(form.get(name, "")) for name in _LISTS}
    document |= {name: round(_number(form.get(name, ""), label, 100) / 100, 12) for name, label in _RATES.items()}
    document |= {
        "version": 0,
        "watch_only": bool(form.get("watch_only")),
        "close_flames": bool(form.get("close_flames")),
        "rules": rules,
    }
    counts = {name: int(_number(form.get(name, ""), *about)) for name, about in _LEARNING_COUNTS.items()}
    document["learning"] = counts | {name: bool(form.get(name)) for name in _LEARNING_SWITCHES}
    document["how_to_appeal"] = _wordings(form, "appeal")
    try:
        return msgspec.convert(document | {"thresholds": thresholds, "clauses": clauses}, Policy)
    except msgspec.ValidationError as error:
        raise Rebuff(f"ポリシーが正しくありません: {error}", f"The policy is not valid: {error}.") from error


def differences(before: Policy, after: Policy) -> list[str]:
    """Lines of TOML that start with - or +, each under its table's heading."""
    changed_names = [name for name in Policy.__struct_fields__[1:] if getattr(before, name) != getattr(after, name)]
    parts = ({name: getattr(each, name) for name in changed_names} for each in (before, after))
    old, new = (msgspec.toml.encode(each).decode().splitlines() for each in parts)
    changed: list[str] = []
    heading = ""
    for line in list(difflib.unified_diff(old, new, n=len(old) + len(new)))[3:]:
        if line[0] == " ":
            heading = line if line.startswith(" [") or line.endswith("= [") else "" if line == " ]" else heading
        elif line[1:].strip():
            changed += [heading, line] if heading else [line]
            heading = ""
    return changed


def _wordings(form: Mapping[str, str], name: str) -> dict[str, str]:
    typed = {each: "\n".join(form.get(f"{name}_{each}", "").strip().splitlines()) for each in _LANGUAGES}
    return {language: text for language, text in typed.items() if text}


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _number(text: str, label: tuple[str, str], most: int) -> float:
    try:
        if 0 <= (number := float(_plain(text).removesuffix("%" if most == 100 else ""))) <= most:
            return number
    except ValueError:
        pass
    raise Rebuff(f"{label[0]}: 0〜{most:,} の数を入力してください。", f"{label[1]}: give a number from 0 to {most:,}.")
