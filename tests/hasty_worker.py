"""A worker with a planted flaw, for the drill's checker to find: it commits offsets before it writes."""

from mimawari.cli import main
from mimawari.stream.intake import Intake

fetch, stored = Intake.fetch, Intake.stored


async def fetch_and_commit(self):
    if records := await fetch(self):
        stored(self, records)
        await self.commit()
    return records


if __name__ == "__main__":
    Intake.fetch, Intake.stored = fetch_and_commit, lambda self, records: None
    main()
