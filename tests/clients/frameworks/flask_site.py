"""Flask with Flask-SQLAlchemy, whose handler uses `db.session` as any view would."""

import os
import random

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from webhook_ledger import Ledger

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["DATABASE_URL"].replace(":", "+psycopg:", 1)
db = SQLAlchemy(app)

with app.app_context():
    ledger = Ledger.from_sqlalchemy(db.engine, session=db.session, context=app.app_context)
app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/webhooks": ledger.wsgi()})
ledger.source("stripe")


class Effect(db.Model):
    __tablename__ = "effects"
    what = db.Column(db.Text, primary_key=True)


@ledger.on("stripe", "payment_intent.succeeded", consumer="credit")
def credit(event, tx):
    db.session.add(Effect(what=event.id))
    assert Effect.query.filter_by(what=event.id).count() == 1
    db.session.commit()
    if event.body.get("fail"):
        raise RuntimeError("asked to fail")


@app.post("/consumed/stripe")
def consumed():
    request.get_json()
    return "", ledger.receive("stripe", request.stream, request.headers).status


@app.post("/parsed/stripe")
def parsed():
    return "", ledger.receive("stripe", request.json, request.headers).status


@app.post("/orders")
def order():
    def work(tx):
        db.session.add(Effect(what="order"))
        return [random.random()]

    usual = db.session()
    result = ledger.idempotent("order", "ann", request.headers["Idempotency-Key"], {}, work)
    assert db.session() is usual
    return result


if __name__ == "__main__":
    ledger.work(poll=0.05, concurrency=2)
