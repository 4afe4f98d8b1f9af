"""Its job is finished after the UPDATE has committed, and not with it."""

import asyncio
import os
import sys

import procrastinate
from psycopg_pool import AsyncConnectionPool

URL = os.environ["DATABASE_URL"]
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=URL))
pool = AsyncConnectionPool(URL, open=False, kwargs={"autocommit": True})


@app.task(name="handle")
async def handle(event):
    async with pool.connection() as connection:
        update = "UPDATE effects SET done_at = clock_timestamp() WHERE id = %s"
        await connection.execute(update, [event["id"]])


async def main():
    async with pool, app.open_async():
        if sys.argv[1:] != ["fill"]:
            await app.run_worker_async(concurrency=4)
            return
        async with pool.connection() as connection:
            schema = await connection.execute("SELECT to_regclass('procrastinate_jobs')")
            if await schema.fetchone() == (None,):
                await app.schema_manager.apply_schema_async()
            events = await (await connection.execute("SELECT event FROM inputs")).fetchall()
        await handle.batch_defer_async(*({"event": event} for (event,) in events))


asyncio.run(main())
