"""The real worker, with scoring replaced by a constant. Usage: --port N"""

import sys

import uvloop

from mimawari.events.scores import Assessment, Model, Scores, Threshold
from mimawari.logs import configure_logs
from mimawari.settings import load_settings
from mimawari.stream.service import serve_worker

CONSTANT = Assessment(Scores(*[0.01] * 7), [], Model("constant", {"toxicity": Threshold(0.5, 0.9)}))


class ConstantScorer:
    async def score(self, texts, leads):
        return [CONSTANT] * len(texts)

    async def close(self):
        pass


if __name__ == "__main__":
    configure_logs("info")
    uvloop.run(serve_worker(load_settings(), ConstantScorer(), int(sys.argv[2])))
