"""What Alembic's generic and async templates do."""

import asyncio
import os

from alembic import context
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

URL = os.environ["DATABASE_URL"].replace(":", "+psycopg:", 1)


def migrate(connection):
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()


async def migrate_async():
    engine = create_async_engine(URL)
    async with engine.connect() as connection:
        await connection.run_sync(migrate)
    await engine.dispose()


if os.environ["KIND"] == "async":
    asyncio.run(migrate_async())
else:
    with create_engine(URL).connect() as connection:
        migrate(connection)
