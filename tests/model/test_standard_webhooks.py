"""Which key a Standard Webhooks secret means. The values are the reference library's."""

import pytest

from dingbus.ingress.providers import gitlab
from dingbus.ingress.providers.request import Request
from dingbus.model.standard_webhooks import key_of
from tests.ingress import helpers


@pytest.mark.parametrize(
    "secret", [b"whsec_a2V5cw==", b"a2V5cw==", b"whsec_a2V5cw", b"a2V5cw\n", b"a2-V5_cw"]
)
def test_a_secret_is_base64_with_or_without_its_prefix(secret):
    assert key_of(secret) == b"keys"


@pytest.mark.parametrize("secret", [b"", b"whsec_", b"abcde", b"!!!", "a2V5é".encode(), b"\xff"])
def test_a_secret_that_holds_no_key_is_refused(secret):
    with pytest.raises(ValueError, match="whsec_ and then base64"):
        key_of(secret)


def test_a_plain_gitlab_token_is_no_signing_key():
    signed = Request(b"{}", helpers.standard(b"{}", "whsec_YQ=="))
    assert gitlab.is_authentic(signed, b"whsec_YQ==")
    assert not gitlab.is_authentic(signed, b"Y-#-!-$-%-Q")
