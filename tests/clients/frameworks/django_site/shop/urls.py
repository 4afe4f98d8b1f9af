import json
import random

from django.http import HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from shop.hooks import ledger
from shop.models import Effect


def consume(get_response):
    def middleware(request):
        if request.path.startswith("/consumed"):
            request.read()
        elif request.path.startswith("/webhooks"):
            assert request.body is not None  # Reading it this way leaves it for the view.
        return get_response(request)

    return middleware


@csrf_exempt
def parsed(request):
    return HttpResponse(status=ledger.receive("stripe", json.load(request), request.headers).status)


@csrf_exempt
def receive_and_fail(request):
    Effect.objects.create(what="request")
    ledger.receive("stripe", request.body, request.headers)
    raise RuntimeError("the request's transaction rolls back")


@csrf_exempt
def order(request):
    def work(tx):
        Effect.objects.create(what="order")
        return [random.random()]

    result = ledger.idempotent("order", "ann", request.headers["Idempotency-Key"], {}, work)
    if "fail" in request.GET:
        raise RuntimeError("the request's transaction rolls back")
    return JsonResponse(result, safe=False)


urlpatterns = [
    path("webhooks/<source>", ledger.django_view()),
    path("consumed/<source>", ledger.django_view()),
    path("parsed/stripe", parsed),
    path("failing/stripe", receive_and_fail),
    path("orders", order),
]
