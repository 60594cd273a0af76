"""The peer: toxic-bert behind a plain FastAPI endpoint."""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from transformers import pipeline

app, classify = FastAPI(), pipeline("text-classification", "unitary/toxic-bert", top_k=None, truncation=True)


class Check(BaseModel):
    text: str


@app.get("/readyz")
def ready():
    return "ok"


@app.post("/v1/check")
async def check(asked: Check):
    return classify(asked.text)


@app.post("/threaded")
def check_on_a_thread(asked: Check):
    return classify(asked.text)


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[-1]), access_log=False)
