"""`idempotent` and `transaction`."""

from concurrent.futures import ThreadPoolExecutor


def book(api, *steps, **fields):
    usual = {"action": "book", "scope": "ann", "key": "k1", "request": {"room": 1, "nights": 2}}
    steps = [["insert", "booked"], *steps]
    return api.ask("/idempotent", **usual | {"result": {"id": 1}} | fields, steps=steps)


def test_a_repeat_another_request_another_caller_and_a_purge(site):
    api = site.api()
    assert book(api) == (200, {"result": {"id": 1}})
    assert book(api, request={"nights": 2.0, "room": 1}, result=2) == (200, {"result": {"id": 1}})
    assert book(api, request={"room": 2, "nights": 2}) == (409, {"error": "Conflict"})
    assert site.effects() == ["booked"]
    assert site.db.one("SELECT key FROM webhook.once_keys") == '["ann", "k1"]'

    assert book(api, scope="bob", request={}, result="his") == (200, {"result": "his"})
    assert book(api, scope="a:b", key="c", result=[1]) == (200, {"result": [1]})
    assert book(api, scope="a", key="b:c", result=None) == (200, {"result": None})
    assert book(api, scope="a", key="b:c") == (200, {"result": None})
    assert book(api, key="")[0] == book(api, scope=None)[0] == 500

    site.db.sql("CALL webhook.purge_bodies('0 seconds')")
    assert book(api) == (409, {"error": "Expired"})
    assert site.effects() == 4 * ["booked"]


def test_a_failure_stores_nothing(site):
    api = site.api()
    for step in (["raise", "full"], ["swallow", ["sql", "SELECT 1/0"]], ["sql", "COMMIT"]):
        assert book(api, step)[0] == 500
    assert book(api, result="x" * 2**20)[0] == 500
    assert site.effects() == []
    assert book(api, request={"room": 2}) == (200, {"result": {"id": 1}})


def test_rivals(site):
    api = site.api()
    # The short wait is for the key, and must not cut short the work's own waits.
    patient = ["sql", "SELECT 1 / (current_setting('lock_timeout') = '0')::int"]
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(book, api, patient, ["say", "in"], ["wait", site.gate])
        api.hear("in")
        assert book(api) == (409, {"error": "InFlight"})
        rivals = [pool.submit(book, api, result=2) for _ in range(6)]
        site.open_gate()
        assert [each.result() for each in (first, *rivals)] == 7 * [(200, {"result": {"id": 1}})]
    assert site.effects() == ["booked"]


def test_a_transaction_shares_its_keys_with_handlers(site):
    api = site.api()
    steps = [["once", "credit", "pi_1"], ["insert", "credit"]]
    for mistake in (["raise", "no"], ["swallow", ["sql", "SELECT 1/0"]]):
        assert api.ask("/transaction", steps=[*steps, mistake])[0] == 500
    assert site.effects() == []
    assert api.ask("/transaction", steps=steps) == (200, {})
    assert api.ask("/transaction", steps=[["once", "alone", "key"]]) == (200, {})
    site.send("evt_1", *steps)
    assert (site.drain(), site.effects()) == (1, ["credit"])
