"""Which events the gate has seen. Unlike a replay, asking sends no body and writes nothing."""

from collections.abc import Sequence

from dingbus.model.envelope import ValidEnvelope
from dingbus.store.backend.steps import Steps, command, operation
from dingbus.store.gate.gate import gate_key

_KEYS_FOR_EACH_CALL = 1_000


@operation
def new_among(envelopes: Sequence[ValidEnvelope]) -> Steps[list[ValidEnvelope]]:
    keys = [gate_key(each["recipient"], each["source"], each["event_id"]) for each in envelopes]
    receipts = []
    for start in range(0, len(keys), _KEYS_FOR_EACH_CALL):
        receipts += yield from command("MGET", *keys[start : start + _KEYS_FOR_EACH_CALL])
    return [each for each, receipt in zip(envelopes, receipts, strict=True) if receipt is None]
