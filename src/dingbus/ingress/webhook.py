"""`POST /<name>`: one route, from the raw request to the reply."""

import asyncio
import math
import time

from starlette.responses import Response

from dingbus import logs
from dingbus.errors import DingbusError, Refused, TryAgain
from dingbus.ingress import replies, rules
from dingbus.ingress.intake import Intake
from dingbus.ingress.outcome import Outcome, Spooled
from dingbus.ingress.routes import Rate, Route
from dingbus.ingress.senders import SENDERS
from dingbus.ingress.senders.request import Request
from dingbus.ingress.senders.signatures import Unauthorized
from dingbus.times import format_duration

_BYTES_WORTH_A_THREAD = 256 * 1024


class Webhook:
    def __init__(self, name: str, route: Route, secrets: list[bytes], intake: Intake) -> None:
        self.name = name
        self._route, self._secrets, self._intake = route, secrets, intake
        self._sender = SENDERS[route.kind]
        self._allowance = route.rate_limit and _Allowance(route.rate_limit)

    def answer_other(self, method: str, request: Request) -> Response:
        if method != "OPTIONS" or not self._sender.consent:
            raise replies.only("POST")
        rate = self._route.rate_limit
        per_minute = max(1, int(60 * rate.requests / rate.seconds)) if rate else None
        return Response(headers={"Allow": "POST", **self._sender.consent(request, per_minute)})

    async def answer(self, request: Request) -> Response:
        self._authenticate(request)
        if self._allowance and (seconds := self._allowance.take()):
            return self._slow_down(self._allowance.rate, seconds)
        if len(request.body) > _BYTES_WORTH_A_THREAD:
            routed = await asyncio.to_thread(self._read, request)
        else:
            routed = self._read(request)
        if isinstance(routed, bytes):
            logs.info("handshake", route=self.name)
            return Response(routed, media_type="application/json")
        outcomes = await self._intake.submit(routed.envelopes, attended=False)
        for warning in routed.warnings:
            logs.warning(warning, route=self.name)
        if not outcomes:
            logs.info("no rule matched", route=self.name)
        log_outcomes(outcomes, route=self.name)
        failure = next((each for each in outcomes if isinstance(each, TryAgain)), None)
        return replies.receipts(outcomes, warnings=routed.warnings, failure=failure)

    def _authenticate(self, request: Request) -> None:
        if self._secrets:
            if not any(self._sender.is_authentic(request, secret) for secret in self._secrets):
                raise Unauthorized(
                    "bad_signature",
                    f"{self._sender.proof} is missing or wrong. "
                    "Check that the sender and the route have the same secret.",
                )
        elif "origin" in request.headers and not self._route.open:
            # Loopback is no protection from a page that the host's own browser shows.
            raise Refused(
                "browser_refused",
                "A web page may not post to a route without a secret. "
                "Give the route a secret_env, or set open = true.",
            )

    def _read(self, request: Request) -> rules.Routed | bytes:
        reading = self._sender.read(request)
        if reading.handshake is not None:
            return reading.handshake
        return rules.apply(self.name, self._route, request, reading)

    def _slow_down(self, rate: Rate, seconds: int) -> Response:
        error = TryAgain(
            "rate_limited",
            f"This route takes {rate.requests:,} requests in {format_duration(rate.seconds)} "
            f"(rate_limit). Try again in {seconds} s.",
            retry_after=seconds,
        )
        logs.warning("refused", route=self.name, error=error.code)
        return replies.refusal(error, status=429 if self._sender.retries_429 else 503)


def log_outcomes(outcomes: list[Outcome], **where: str) -> None:
    """Only what left no message to look at: a line for each kind of refusal, and the spooled."""
    refusals = {each.code: each for each in outcomes if isinstance(each, DingbusError)}
    for code, error in refusals.items():
        logs.warning("refused", **where, error=code, message=error.message)
    if spooled := [each for each in outcomes if isinstance(each, Spooled)]:
        logs.info("spooled", **where, event_id=spooled[0].event_id, envelopes=len(spooled))


class _Allowance:
    """A token bucket that starts full."""

    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self._tokens = float(rate.requests)
        self._counted_at = time.monotonic()

    def take(self) -> int:
        """0 if the request may pass, else the seconds until one may."""
        now, per_second = time.monotonic(), self.rate.requests / self.rate.seconds
        self._tokens = min(self.rate.requests, self._tokens + (now - self._counted_at) * per_second)
        self._counted_at = now
        if self._tokens < 1:
            return math.ceil((1 - self._tokens) / per_second)
        self._tokens -= 1
        return 0
