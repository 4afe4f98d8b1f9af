"""Stripe's and Paddle's lists of events. test_maintain.py holds them true with their SDKs."""

import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode, urlsplit

from cli.program import Quiet
from support.deliveries import event


class Lister(Quiet):
    """The server's `script` has a status, "empty" or a function for each of the next requests."""

    def do_GET(self):
        url, api = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        api.asked.append((time.monotonic(), query))
        step = api.script.pop(0) if api.script else 200
        if callable(step):
            return step()
        if (url.path, self.headers["Authorization"]) != (self.PATH, f"Bearer {api.key}"):
            step = 401
        if step not in (200, "empty"):
            error = {"error": {"message": f"not with {self.headers['Authorization']}"}}
            return self.answer(step, json.dumps(error).encode(), {"Retry-After": 1})
        found, after, limit = self.select(api.events, query)
        if after:
            found = found[[one[self.ID] for one in found].index(after) + 1 :]
        data = [] if step == "empty" else found[:limit]
        self.answer(200, json.dumps(self.page(data, len(found) > len(data), query)).encode())


class Stripe(Lister):
    NAME, PATH, ID, KEY = "stripe", "/v1/events", "id", "rk_live_mock"

    @staticmethod
    def event(name, at, is_wanted):
        kind = "payment_intent.succeeded" if is_wanted else "customer.created"
        return json.loads(event(name, kind, created=at)) | {"object": "event", "livemode": True}

    def select(self, events, query):
        span = range(int(query["created[gte]"]), int(query["created[lte]"]) + 1)
        found = sorted((e for e in events if e["created"] in span), key=lambda e: -e["created"])
        return found, query.get("starting_after"), min(int(query["limit"]), 100)

    def page(self, data, has_more, query):
        return {"object": "list", "url": self.PATH, "data": data, "has_more": has_more}


class Paddle(Lister):
    NAME, PATH, ID, KEY = "paddle", "/events", "event_id", "pdl_live_apikey_mock"

    @staticmethod
    def event(name, at, is_wanted):
        kind = "payment_intent.succeeded" if is_wanted else "mock.unwanted"
        when = datetime.fromtimestamp(at, UTC).isoformat()
        return {"event_id": name, "event_type": kind, "occurred_at": when, "data": {"id": "txn_1"}}

    def select(self, events, query):
        start, end = (datetime.fromisoformat(query[name]) for name in ("from", "to"))
        found = [e for e in events if start <= datetime.fromisoformat(e["occurred_at"]) < end]
        found.sort(key=lambda e: e["occurred_at"], reverse=query["order_by"].lower() != "id[asc]")
        return found, query.get("after"), min(int(query["per_page"]), 200)

    def page(self, data, has_more, query):
        after = {"after": data[-1][self.ID]} if data else {}
        pages = {"per_page": int(query["per_page"]), "has_more": has_more, "estimated_total": 0}
        pages["next"] = f"{self.server.url}{self.PATH}?{urlencode(query | after)}"
        return {"data": data, "meta": {"request_id": "r", "pagination": pages}}
