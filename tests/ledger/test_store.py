import asyncio
import random
from contextlib import closing

import pytest

from terrarium.ledger import store as module
from terrarium.ledger.file import open_for_reading
from terrarium.ledger.store import Store


@pytest.mark.parametrize("seed", range(3))
def test_a_writer_returns_only_once_readers_see_its_row_at_any_concurrency(tmp_path, seed):
    rng = random.Random(seed)

    async def write_document(store, value):
        await asyncio.sleep(rng.choice([0, 0, 0.001, 0.005]))
        id = store.put(value)
        await store.wait_for_commit(durable=rng.random() < 0.2)
        with open_for_reading(tmp_path) as db:
            assert db.execute("SELECT json FROM documents WHERE id=?", (id,)).fetchall() == [(str(value),)]

    async def run_writer_groups(store):
        for turn in range(20):
            writers = (
                write_document(store, 100 * turn + index) for index in range(rng.choice([1, 2, 3, 16]))
            )
            await asyncio.wait_for(asyncio.gather(*writers), 60)

    with closing(Store(tmp_path)) as store:
        asyncio.run(run_writer_groups(store))


def test_content_keeps_its_id_after_cache_eviction(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_CACHED_IDS", 3)
    messages = [{"content": text} for text in "abcabd"]
    with closing(Store(tmp_path)) as store:
        prefixes = store.put_prompt(messages)
        assert len(set(prefixes)) == len(messages)
        assert store.put_prompt(messages[:4]) == prefixes[:4]
        assert [store.get(store.put(message)) for message in messages] == messages
        assert store.execute("SELECT COUNT(*) FROM documents").fetchone() == (4,)
