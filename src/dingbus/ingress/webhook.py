"""`POST /<name>`: one route, from the raw request to the reply."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from starlette.responses import Response

from dingbus import logs
from dingbus.errors import DingbusError, InvalidInput, Refused, TryAgain
from dingbus.ingress import checks, encodings, replies, rules
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.episodes import Episodes
from dingbus.ingress.excess import RateLimits
from dingbus.ingress.providers import PROVIDERS, Provider
from dingbus.ingress.providers.request import Request
from dingbus.ingress.providers.signatures import Unauthorized
from dingbus.ingress.subscribers.audience import Audience
from dingbus.ingress.subscribers.roster import Roster
from dingbus.model.route import Route
from dingbus.spool.outcome import Outcome, Spooled

_BYTES_WORTH_A_THREAD = 256 * 1024
_THREADS_FOR_EXPRESSIONS = 4


@dataclass
class Webhook:
    name: str
    route: Route
    secrets: list[bytes] = field(repr=False)
    rate_limits: RateLimits
    episodes: Episodes
    roster: Roster

    @cached_property
    def _threads(self) -> ThreadPoolExecutor | None:
        """A route with expressions has its own, so that slow ones hold up no other route."""
        return ThreadPoolExecutor(_THREADS_FOR_EXPRESSIONS) if self.route.has_expressions else None

    @property
    def _provider(self) -> Provider:
        return PROVIDERS[self.route.kind]

    def answer_other(self, method: str, request: Request) -> Response:
        if method != "OPTIONS" or not self._provider.consent:
            raise replies.only("POST")
        rate = self.route.rate_limit
        per_minute = max(1, int(60 * rate.requests / rate.seconds)) if rate else None
        return Response(headers={"Allow": "POST", **self._provider.consent(request, per_minute)})

    async def answer(self, bodies: Bodies, request: Request) -> Response:
        if self._provider.is_probe(request):
            return Response()
        warnings = await self._open(bodies, request)
        with Audience(self.roster, self.name, self.route) as audience:
            return await self._route(request, audience, warnings)

    async def _route(self, request: Request, audience: Audience, warnings: list[str]) -> Response:
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self._threads)
        read = partial(self._read, request, audience)
        is_slow = self._provider.has_episodes or len(request.body) > _BYTES_WORTH_A_THREAD
        routed = await in_thread(read) if is_slow or self._threads else read()
        if isinstance(routed, bytes):
            logs.info("handshake", route=self.name)
            return Response(routed, media_type="application/json")
        busy_status = self._provider.busy_status
        try:
            outcomes = await self.rate_limits.submit(
                self.name, self.route, routed.envelopes, may_refuse=bool(busy_status)
            )
        except TryAgain as error:
            logs.warning("refused", route=self.name, error=error.code)
            return replies.refusal(error, status=busy_status)
        warnings += routed.warnings
        for warning in warnings:
            logs.warning(warning, route=self.name)
        if not outcomes:
            logs.info("no rule matched", route=self.name)
        log_outcomes(outcomes, route=self.name)
        failure = next((each for each in outcomes if isinstance(each, TryAgain)), None)
        if audience.has_endings and not failure:
            await asyncio.to_thread(audience.confirm)
        if not failure and self._provider.shows_reply(request):
            return Response()
        return replies.receipts(outcomes, warnings=warnings, failure=failure)

    async def _open(self, bodies: Bodies, request: Request) -> list[str]:
        """Authenticate the request and unpack its body. Returns warnings."""
        if self._is_authentic(request):
            try:
                await bodies.unpack(request)
            except InvalidInput as error:
                if error.code != encodings.DAMAGED:
                    raise
                return [f"{error.message} It is taken as it came."]
            return []
        if self._provider.signs_body and encodings.layers(request.headers):
            with suppress(InvalidInput):  # A client may pack a body after it was signed.
                await bodies.unpack(request)
                if self._is_authentic(request):
                    return []
        raise Unauthorized(
            "bad_signature",
            f"{self._provider.proof} is missing or wrong. "
            "Check that the provider and the route have the same secret.",
        )

    def _is_authentic(self, request: Request) -> bool:
        if self.secrets:
            return any(self._provider.is_authentic(request, secret) for secret in self.secrets)
        if self.route.secret_env:
            raise checks.no_secret_yet()
        if "origin" in request.headers and not self.route.open:
            # Loopback is no protection from a page that the host's own browser shows.
            raise Refused(
                "browser_refused",
                "A web page may not post to a route without a secret. "
                "Give the route a secret_env, or set open = true.",
            )
        return True

    def _read(self, request: Request, audience: Audience) -> rules.Routed | bytes:
        reading = rules.read(self.route, request)
        if reading.handshake is not None:
            return reading.handshake
        if self._provider.has_episodes:
            self.episodes.number(self.name, self.route, reading.events)
        return rules.apply(self.name, self.route, request, reading, audience=audience)


def log_outcomes(outcomes: list[Outcome], **where: str) -> None:
    """Only what left no message to look at: a line for each kind of refusal, and the spooled."""
    refusals = {each.code: each for each in outcomes if isinstance(each, DingbusError)}
    for code, error in refusals.items():
        logs.warning("refused", **where, error=code, message=error.message)
    if spooled := [each for each in outcomes if isinstance(each, Spooled)]:
        logs.info("spooled", **where, event_id=spooled[0].event_id, envelopes=len(spooled))
