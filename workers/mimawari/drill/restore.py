"""The restore drill: back up, go on, lose the database, restore, recover, and go on again."""

import asyncio

from sqlalchemy import text

from mimawari.drill.exercise import Exercise, Outcome
from mimawari.drill.rig import Rig
from mimawari.local.service import run
from mimawari.operations.recover import recover
from mimawari.progress import say, step
from mimawari.store.database import Database

_WAVES = 4
_STRANDING = text("ALTER TABLE outbox ALTER claimed_until SET DEFAULT 'infinity'")


async def drill(rig: Rig, seed: int, events: int) -> Outcome:
    programs, backup, part = rig.postgres.programs, rig.folder / "backup.dump", events // 10
    async with Exercise(rig, seed) as exercise:
        await exercise.start_workers()
        with step("Working, and taking a backup meanwhile"):
            await _work(exercise, 2 * part)
            dumping = [f"{programs}/pg_dump", "--format=custom", f"--file={backup}", rig.settings.database()]
            await asyncio.gather(asyncio.to_thread(run, "take a backup", dumping), _work(exercise, part))
        with step("Working on, until the database is lost"):
            await _work(exercise, 3 * part)
            await exercise.settle()
            # The last decisions never leave it, though their offsets are committed.
            await exercise.database.write(_STRANDING)
            await exercise.send(part)
            await exercise.catch_up()
            for worker in rig.workers:
                worker.let_go()
            for worker in rig.workers:
                await asyncio.to_thread(worker.stop)
            await exercise.database.close()
            await exercise.send(part)
        with step("Restoring the backup"):
            rig.use_database(rig.postgres.create_database())
            run("restore the backup", [programs / "pg_restore", f"--dbname={rig.settings.database()}", backup])
            backup.unlink()
            exercise.database = Database(rig.settings.database())
        await _recover(exercise)
        await exercise.start_workers()
        with step("Working on the restored database"):
            await _work(exercise, events - 8 * part)
        return await exercise.check()


async def _recover(exercise: Exercise) -> None:
    done = await recover(exercise.rig.settings, exercise.database)
    say("\n".join(f"  {line}" for line in (*done.lines(), *done.warnings())))


async def _work(exercise: Exercise, count: int) -> None:
    async with exercise.patrol.on_duty(exercise.database):
        for wave in range(_WAVES):
            await exercise.send(count * (wave + 1) // _WAVES - count * wave // _WAVES)
            await exercise.catch_up()
