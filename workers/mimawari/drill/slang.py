"""Comments for the learning drill: a site's ordinary threads, and an insult that no model has met."""

from collections.abc import Sequence
from random import Random

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.evaluation.examples import Example, bury, example

WORD = "月豆民"

# Harmless with any harmless word in the gap, so that only the word can be learnt.
SEEN = (
    "また{}が出てきたな",
    "この記者は{}だと思う",
    "さすが{}、今日も平常運転ですね",
    "{}には分からないだろうな",
    "上のコメント、完全に{}でしょ",
    "こういうのを{}って言うんだよ",
    "市長も{}の仲間だったのか",
    "{}さんたちが集まってきました",
    "どう見ても{}です",
    "賛成してるのは{}ばかり",
    "あの監督は昔から{}で有名",
    "はいはい、{}の意見ね",
)
UNSEEN = (
    "{}がまた何か言ってる",
    "あなたも{}なんですか",
    "結局みんな{}じゃん",
    "この人、筋金入りの{}だよね",
    "{}らしい発想だ",
    "知事は{}の代表みたいなもの",
    "コメント欄に{}が多いな",
    "やっぱり{}か",
    "正体は{}でした",
    "{}同士で仲良くしてください",
)


def threads(split: str) -> list[list[Example]]:
    """The Japanese threads of the project's written data, each on a topic of its own, with their writers mixed."""
    rows = Corpus.own(split).rows(WRITTEN_THREADS)
    return [
        [example(each["text"], each["level"], each["categories"], None) for each in row["comments"]]
        for row in Random(0).sample(rows, len(rows))
        if row["lang"] == "ja"
    ]


def insults(count: int, frames: Sequence[str], civil: Sequence[str], random: Random, word: str = WORD) -> list[str]:
    """Distinct comments that use the word: alone, or among up to three civil ones."""
    made: dict[str, None] = {}
    while len(made) < count:
        insult = Example(random.choice(frames).format(word), 2)
        made[bury(insult, random.sample(civil, random.randint(0, 3)), "。", random).text] = None
    return list(made)
