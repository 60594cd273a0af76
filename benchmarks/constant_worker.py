"""The real worker, with scoring replaced by a constant. Usage: --port N"""

import sys

import uvloop

from mimawari.events.scores import OPINION_BYTES, Assessment, Model, Scores, Threshold
from mimawari.logs import configure_logs
from mimawari.settings import load_settings
from mimawari.stream.service import serve_role
from mimawari.stream.worker import Worker

CONSTANT = Assessment(
    Scores(*[0.01] * 7), [], Model("constant", {"toxicity": Threshold(0.5, 0.9)}), bytes(OPINION_BYTES)
)


class ConstantScorer:
    async def score(self, texts, leads):
        return [CONSTANT] * len(texts)

    async def close(self):
        pass


if __name__ == "__main__":
    configure_logs("info")
    settings = load_settings()
    uvloop.run(serve_role(settings, Worker(settings, ConstantScorer()), int(sys.argv[2])))
