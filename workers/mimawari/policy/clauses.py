"""The clause of a site's rules that each reason stands for."""

from mimawari.events.outbound import Reason
from mimawari.policy.site import Language, Policy

USUAL: dict[Reason, tuple[str, str]] = {
    "toxicity": ("他者を攻撃する投稿は禁止します。", "Comments must not attack other people."),
    "insult": (
        "個人や団体への誹謗中傷は禁止します。意見や行為への批判はこれに含みません。",
        "Comments must not insult or demean anyone. Criticism of views and conduct is welcome.",
    ),
    "violence": (
        "脅迫や、死や危害を望んだりあおったりする投稿は禁止します。",
        "Comments must not threaten, incite or wish death or harm.",
    ),
    "sexual": ("わいせつな投稿や性的な嫌がらせは禁止します。", "Comments must not be obscene or sexually harassing."),
    "hate": (
        "人種、民族、国籍、宗教、性別、障害などの属性を理由にした攻撃は禁止します。",
        "Comments must not attack people for their race, origin, religion, sex, disability or the like.",
    ),
    "profanity": ("過度に下品な言葉は控えてください。", "Comments should avoid gross profanity."),
    "off_topic": ("記事と関係のない投稿は控えてください。", "Comments should be about the article or its discussion."),
    "block_phrase": ("サイトが禁止する語句は使えません。", "Comments must not use phrases that this site blocks."),
    "watch_term": (
        "サイトが一時的に指定した語句を含む投稿は、確認または非表示の対象になります。",
        "Comments with terms that this site is watching for a time may be reviewed or hidden.",
    ),
    "contact_details": ("個人の連絡先は掲載できません。", "Comments must not give anyone's contact details."),
    "self_harm": (
        "自傷や自殺に関する投稿は、安全のため担当者が確認します。",
        "Comments about self-harm or suicide are reviewed, for everyone's safety.",
    ),
    "link_flood": ("多数のリンクを含む投稿は控えてください。", "Comments should not be filled with links."),
    "spam": ("宣伝や同じ内容の繰り返し投稿は禁止します。", "Comments must not advertise or be posted repeatedly."),
    "rights": (
        "名誉、プライバシー、著作権など、他者の権利を侵害する投稿は禁止します。",
        "Comments must not infringe anyone's reputation, privacy, copyright or other rights.",
    ),
    "other": ("投稿はサイトの利用規約に従う必要があります。", "Comments must follow this site's terms."),
}


def clause(policy: Policy, reason: Reason, language: Language) -> str | None:
    """None for a reason that is only procedure."""
    return worded(policy.clauses.get(reason, {}), USUAL[reason], language) if reason in USUAL else None


def worded(own: dict[Language, str], usual: tuple[str, str], language: Language) -> str:
    """A site's own wording, in either language, before the usual one."""
    return own.get(language) or next(filter(None, own.values()), usual[language == "en"])
